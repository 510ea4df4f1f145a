#include "transport/stall.h"

static bool starts_with_spared(const struct tern_list *queue)
{
	return !tern_list_empty(queue) &&
	       tern_stall_spares(tern_list_first(queue, struct tern_tx_item, link));
}

bool tern_stall_payload_waits(const struct tern_flow *flow)
{
	return starts_with_spared(&flow->tx.short_bulk) || starts_with_spared(&flow->tx.long_bulk);
}

bool tern_stall_set_aside(struct tern_flow *flow, struct tern_packet *packet)
{
	if (!packet->records && tern_stall_spares(packet->bulk))
		return false;
	tern_list_remove(&packet->link);
	tern_list_append(&flow->tx.refused, &packet->link);
	return true;
}

static void move_spared_to_front(struct tern_list *queue)
{
	struct tern_list *first_refused = NULL;

	tern_list_for_each(link, queue) {
		if (!tern_stall_spares(tern_container_of(link, struct tern_tx_item, link))) {
			first_refused = first_refused ? first_refused : link;
		} else if (first_refused) {
			tern_list_remove(link);
			tern_list_append(first_refused, link);
		}
	}
}

static void reconsider(struct tern_flow *flow, bool stalled)
{
	struct tern_flow_tx *tx = &flow->tx;
	struct tern_list *first_lost = tx->lost.next;

	while (!tern_list_empty(&tx->refused))
		tern_list_append(first_lost, tern_list_shift(&tx->refused));
	tx->peer_stalled = stalled;
	if (!stalled)
		return;
	tern_list_for_each(link, &tx->lost)
		tern_stall_set_aside(flow, tern_container_of(link, struct tern_packet, link));
	move_spared_to_front(&tx->short_bulk);
	move_spared_to_front(&tx->long_bulk);
}

/* Whether the peer may be waiting for us: for payload that we cannot send, or for room of ours. */
static bool may_be_deadlock(const struct tern_flow *flow)
{
	return flow->rx.stalled || (tern_stall_payload_waits(flow) &&
				    flow->conn->tx_seq - flow->tx.oldest->seq >= TERN_SPAN_PKTS);
}

void tern_stall_on_ack(struct tern_flow *flow, bool stalled, bool advanced)
{
	stalled = stalled && flow->tx.oldest;
	if (advanced || stalled != flow->tx.peer_stalled)
		reconsider(flow, stalled);
	/* A peer may be short of room for any time, but a deadlock runs into the peer timeout. */
	if (stalled && !may_be_deadlock(flow))
		flow->tx.stuck_since_ns = flow->transport->now_ns;
}
