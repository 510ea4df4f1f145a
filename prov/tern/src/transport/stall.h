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

/* Whether a stalled peer would take any payload that is still unsent. */
bool tern_stall_payload_waits(const struct tern_flow *flow);

/* After each ack that is stalled or follows one that was. advanced: the cumulative ack moved. */
void tern_stall_on_ack(struct tern_flow *flow, bool stalled, bool advanced);

/* Sets a lost packet aside if the stalled peer would refuse it, and says whether it did. */
bool tern_stall_set_aside(struct tern_flow *flow, struct tern_packet *packet);
