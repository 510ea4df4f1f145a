/*
 * Traffic in steps, between a leader with one endpoint and a follower with one for each peer. In a
 * step the leader sends a window of messages to each peer. The follower sends as many: afterwards
 * for latency, and meanwhile for an exchange. It answers a stream with one empty message.
 */
#pragma once
#include "common/transfer.h"

#define WORKLOAD_PEERS_MAX 64

struct workload {
	/* The caller sets these, and zeroes the rest. */
	enum workload_kind {
		WORKLOAD_LATENCY,
		WORKLOAD_STREAM,
		WORKLOAD_EXCHANGE
	} kind;
	size_t size, window, peers;
	bool leader;

	struct fabric fabric;
	struct fid_ep *eps[WORKLOAD_PEERS_MAX];	 /* by peer; the leader's are all the same */
	fi_addr_t addresses[WORKLOAD_PEERS_MAX]; /* by peer; the follower's are all the same */
	struct slots out, in;
};

/* Opens the endpoints and swaps names. Nothing closes them: receives stay posted to the end. */
void workload_open(struct workload *load, const char *provider, struct control *control);

void workload_step(struct workload *load);

/* For the time between steps. */
void workload_finish_sends(struct workload *load);
void workload_poll(struct workload *load);

/* Microseconds one way for latency, otherwise MB/s summed over all peers and both directions. */
double workload_figure(const struct workload *load, uint64_t steps, uint64_t elapsed_ns);
