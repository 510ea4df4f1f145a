/*
 * A datagram provider within the test process that asks for everything a core may: a prefix each
 * way, contexts, local registration bound to the endpoint, and names of its own format. It has
 * short queues, no lock and no wait descriptor, reads a send's buffer late, and completes out of
 * order. It fails the test if the link breaks a rule.
 */
#pragma once
#include <stdbool.h>

#define STRICT_CORE "strict"

struct strict_core {
	/* How many of the next operations go wrong. */
	unsigned busy_sends, refused_sends, failed_sends, busy_receives, failed_receives;
	unsigned refused_addresses;
	bool flushes_receives; /* fails each one as it is posted */
	bool holds_sends;

	int wait_fd; /* unless 0, it has a descriptor after all */
	int trywait_result;

	unsigned addresses; /* in all AVs */
	unsigned sends, sends_with_more;
};

extern struct strict_core strict_core;
