/*
 * The standing queue: the least queueing delay over a span of time, as in CoDel (RFC 8289). While a
 * host is descheduled, only what is queued keeps the path busy. So the span covers the hosts'
 * stalls, and a queue that drains in one of them is not too long.
 */
#pragma once
#include "util/base.h"

#define TERN_STALL_MAX_NS (16 * TERN_MS)
#define TERN_STALL_MEMORY_NS (100 * TERN_MS)

/* All zeroes is the initial state. */
struct tern_standing {
	uint64_t stall_ns; /* about the longest recent wait in a host */
	uint64_t span_start_ns;
	uint64_t least_ns, least_before_ns; /* in this span, and in the one before */
};

static inline void tern_standing_on_stall(struct tern_standing *standing, uint64_t host_ns)
{
	standing->stall_ns = tern_max(standing->stall_ns, tern_min(host_ns, TERN_STALL_MAX_NS));
}

/* Takes the least delay of a round that lasted round_ns, and returns the standing queue. */
static inline uint64_t tern_standing_ns(struct tern_standing *standing, uint64_t queue_ns,
					uint64_t round_ns, uint64_t now_ns)
{
	uint64_t span_ns = 2 * standing->stall_ns;

	if (now_ns - standing->span_start_ns >= span_ns) {
		standing->least_before_ns = round_ns < span_ns ? standing->least_ns : TERN_NEVER;
		standing->least_ns = TERN_NEVER;
		standing->span_start_ns = now_ns;
	}
	standing->least_ns = tern_min(standing->least_ns, queue_ns);
	standing->stall_ns -= standing->stall_ns * tern_min(round_ns, TERN_STALL_MEMORY_NS / 4) /
			      TERN_STALL_MEMORY_NS;
	return tern_min(standing->least_ns, standing->least_before_ns);
}
