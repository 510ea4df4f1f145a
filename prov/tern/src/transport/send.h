/* Sending: a flow's pending control packets, resends and new data, in batches, within its window.
 */
#pragma once
#include "transport/state.h"

/* Queued data that fills any link's batch. */
#define TERN_BATCH_BYTES (UINT64_C(64) << 10)

/*
 * Gives the flow one bounded turn. It stays on the ready list if it could send more. With
 * full_batches_only, new data that would make a partial batch waits for company.
 */
void tern_send_flow(struct tern_flow *flow, bool full_batches_only);

/* A packet outside any flow's accounts. False if the link is full. */
bool tern_send_datagram(struct tern_transport *transport, struct tern_dest *dest,
			const uint8_t *packet, size_t len);

/* Sends and counts what was built in the link's last reservation. */
static inline void tern_send_reserved(struct tern_flow *flow, uint32_t count, uint32_t size,
				      uint32_t last_size)
{
	struct tern_link *link = flow->transport->config.link;

	link->ops->send(link, &flow->conn->dest, count, last_size);
	TERN_TALLY(flow, tx_pkts, count);
	TERN_TALLY(flow, tx_bytes, (uint64_t)(count - 1) * size + last_size);
}

/* The time, but never the same twice, so that stamps also order a flow's packets. */
static inline uint64_t tern_send_stamp(struct tern_flow *flow)
{
	return flow->tx.last_stamp = tern_max(flow->tx.last_stamp + 1,
					      flow->transport->now_ns >> TERN_STAMP_SHIFT);
}
