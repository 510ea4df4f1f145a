/*
 * Two endpoints with a local channel, driven by a string of bytes: it posts, grants and withdraws
 * items, has records refused, runs rounds, lets time pass, and scribbles on the shared memory.
 * Until it has scribbled, every byte must arrive once and in order. After that, each item must
 * still settle or be lost. A violation fails an assertion.
 */
#pragma once
#include "util/base.h"

struct script_result {
	uint64_t records, refusals, losses;
	uint64_t copies, stopped_copies; /* single ones; the latter by a withdrawal */
};

/* Adds to the sums. Without may_scribble, those steps are left out. */
void script_run(const uint8_t *steps, size_t size, bool may_scribble, struct script_result *sums);

/*
 * One side awaits an answer from the other, which stops, and later posts to it. Returns when the
 * connection is lost. Both times are percentages of the peer timeout.
 */
uint32_t script_time_out(uint32_t post_at_percent);
