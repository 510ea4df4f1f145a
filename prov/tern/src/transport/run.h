/*
 * Most packets of a long payload differ from the one before only in their numbers, and arrive. One
 * descriptor stands for such a run while it is in flight, which spares a cache miss for each packet
 * sent and another for each acked. The followers' descriptors are reserved in the pool, so that
 * repairing a loss never needs memory.
 */
#pragma once
#include "transport/state.h"

/*
 * leader is the newest packet, just launched and full of payload alone. Gives it as many followers
 * as there can be, up to limit, all in flight, and returns how many. The caller writes them.
 */
uint32_t tern_run_extend(struct tern_flow *flow, struct tern_packet *leader, uint32_t limit);

/* Makes packet describe the one that comes count later in its run. */
static inline void tern_run_advance(struct tern_packet *packet, uint32_t count)
{
	packet->seq += count;
	packet->stamp += count;
	packet->bulk_offset += (uint64_t)count * packet->bulk_len;
	packet->followers -= count;
}

/* Forgets the packets before ack, short of the run's last. Returns how many. */
uint32_t tern_run_take_ack(struct tern_flow *flow, struct tern_packet *leader, uint32_t ack);

/* Gives each follower a descriptor of its own. */
void tern_run_unfold(struct tern_flow *flow, struct tern_packet *leader);
