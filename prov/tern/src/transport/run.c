#include "transport/run.h"

#include "transport/pack.h"

uint32_t tern_run_extend(struct tern_flow *flow, struct tern_packet *leader, uint32_t limit)
{
	struct tern_flow_tx *tx = &flow->tx;
	uint32_t span_left = TERN_SPAN_PKTS - (flow->conn->tx_seq - tx->oldest->seq);
	uint32_t count = tern_min(tern_min(limit, UINT8_MAX),
				  tern_min(span_left, tern_pack_run_pkts(flow, leader)));

	if (!count || !tern_pool_reserve(&flow->transport->packets, count))
		return 0;
	tern_pack_take_run(flow, leader, count);
	leader->followers = count;
	flow->conn->tx_seq += count;
	tx->last_stamp += count;
	tx->in_flight_pkts += count;
	return count;
}

uint32_t tern_run_take_ack(struct tern_flow *flow, struct tern_packet *leader, uint32_t ack)
{
	uint32_t count = tern_min(ack - leader->seq, leader->followers);

	tern_run_advance(leader, count);
	leader->bulk->unacked_frames -= count;
	flow->tx.in_flight_pkts -= count;
	tern_pool_unreserve(&flow->transport->packets, count);
	return count;
}

void tern_run_unfold(struct tern_flow *flow, struct tern_packet *leader)
{
	for (struct tern_packet *packet = leader; packet->followers; packet = packet->next) {
		struct tern_packet *rest = tern_pool_get_reserved(&flow->transport->packets);

		*rest = *packet;
		tern_run_advance(rest, 1);
		tern_list_append(packet->link.next, &rest->link);
		packet->followers = 0;
		packet->next = rest;
		if (flow->tx.newest == packet)
			flow->tx.newest = rest;
	}
}
