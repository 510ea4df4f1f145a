/*
 * The queueing delay on the way to the peer. A queue on the way back delays acks, but sending less
 * would not shorten it.
 *
 * An ack tells when our packet arrived by the peer's clock. Less our own stamp, that is the one-way
 * delay plus the clocks' offset, and its least value stands for an empty queue, as in LEDBAT (RFC
 * 6817). Clocks drift, but no queue is longer than the round trip's excess, which corrects that.
 */
#pragma once
#include "transport/wire.h"

/* All zeroes is the initial state. */
struct tern_queue_delay {
	uint32_t base_ticks;
	bool known;
};

/* header has a new echo and a known delay. excess_ns is its round trip less the least one. */
static inline uint64_t tern_queue_delay_ns(struct tern_queue_delay *delay,
					   const struct tern_header *header, uint64_t excess_ns)
{
	uint32_t ticks =
		header->stamp - (header->delay_us * TERN_US >> TERN_STAMP_SHIFT) - header->echo;
	int32_t most_ticks = (int32_t)tern_min(excess_ns >> TERN_STAMP_SHIFT, INT32_MAX);
	int32_t queue_ticks = (int32_t)(ticks - delay->base_ticks);

	if (!delay->known || queue_ticks > most_ticks)
		queue_ticks = most_ticks;
	else if (queue_ticks < 0)
		queue_ticks = 0;
	*delay = (struct tern_queue_delay){ ticks - (uint32_t)queue_ticks, true };
	return (uint64_t)queue_ticks << TERN_STAMP_SHIFT;
}
