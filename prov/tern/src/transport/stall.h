/*
 * Sending to a peer that has no room for our next record. It refuses that one and all later ones,
 * but it still takes payload for the records that it has, and that is what gives it room again. So
 * what it would refuse is set aside, and only the oldest record is tried now and then.
 */
#pragma once
#include "transport/state.h"

/* Whether the peer can place this item's payload without taking another record. */
static inline bool tern_stall_spares(const struct tern_tx_item *item)
{
	return item->granted || item->record_acked;
}

static inline bool tern_stall_would_refuse(const struct tern_packet *packet)
{
	return packet->records || !tern_stall_spares(packet->bulk);
}

/* Whether a stalled peer would take any payload that is still unsent. */
bool tern_stall_payload_waits(const struct tern_flow *flow);

/* Whether payload waits for sequence numbers that only the refused record can free. */
static inline bool tern_stall_deadlocked(const struct tern_flow *flow)
{
	return flow->tx.peer_stalled && tern_stall_payload_waits(flow) &&
	       flow->conn->tx_seq - flow->tx.oldest->seq >= TERN_SPAN_PKTS;
}

/* After each ack that is stalled or follows one that was. advanced: the cumulative ack moved. */
void tern_stall_on_ack(struct tern_flow *flow, bool stalled, bool advanced, uint32_t acked_pkts);

/* Sets a lost packet aside if the stalled peer would refuse it, and says whether it did. */
bool tern_stall_set_aside(struct tern_flow *flow, struct tern_packet *packet);
