/*
 * Sending to a peer that has no room for our next record. It refuses that one and all later ones,
 * but it still takes payload for the records that it has, and that is what gives it room again. So
 * what it would refuse is set aside, and only the oldest record is tried now and then.
 */
#pragma once
#include "transport/pack.h"

static inline bool tern_stall_would_refuse(const struct tern_packet *packet)
{
	return packet->records || !tern_pack_placeable(packet->bulk);
}

/* Whether payload waits for sequence numbers that only the refused record can free. */
static inline bool tern_stall_deadlocked(const struct tern_active_conn *active)
{
	return active->stall.peer_stalled && tern_pack_has_placeable(active) &&
	       active->conn->tx_seq - active->sent.oldest->seq >= TERN_SPAN_PKTS;
}

/* After each ack that is stalled or follows one that was. advanced: the cumulative ack moved. */
void tern_stall_on_ack(struct tern_active_conn *active, bool stalled, bool advanced,
		       uint32_t acked_pkts);

/* Sets a lost packet aside if the stalled peer would refuse it, and says whether it did. */
bool tern_stall_set_aside(struct tern_active_conn *active, struct tern_packet *packet);
