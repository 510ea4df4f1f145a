/*
 * Senders that share a bottleneck learn nothing from backing off one at a time. Those to one peer
 * all read its clock in its acks, and so can act together whenever that passes a round number.
 */
#pragma once
#include "transport/wire.h"

struct tern_epoch {
	uint64_t start_ns, end_ns; /* by our clock */
};

/* The present epoch, of those whose length is the first power of two from least_ns up. */
static inline struct tern_epoch tern_epoch_now(uint32_t peer_stamp, uint64_t now_ns,
					       uint64_t least_ns)
{
	uint64_t ticks = 1, past_ticks;

	while (ticks < least_ns >> TERN_STAMP_SHIFT && ticks < UINT32_C(1) << 28)
		ticks *= 2;
	past_ticks = peer_stamp % ticks;
	return (struct tern_epoch){ tern_excess(now_ns, past_ticks << TERN_STAMP_SHIFT),
				    now_ns + ((ticks - past_ticks) << TERN_STAMP_SHIFT) };
}
