#include "transport/stall.h"

/* A refusal is no sign that the path has narrowed. A very long stall may hide that it has. */
#define PROBES_BEFORE_DOUBT 32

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
	if (!tern_stall_would_refuse(packet))
		return false;
	tern_list_remove(&packet->link);
	tern_list_append(&flow->tx.refused, &packet->link);
	if (packet != flow->tx.oldest)
		packet->resends = 0;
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

	tx->peer_stalled = stalled;
	/* In sequence, since a peer without memory can take them in no other order. */
	for (struct tern_packet *packet = tx->oldest; packet; packet = packet->next) {
		if (packet->state == TERN_PACKET_LOST &&
		    !(stalled && tern_stall_set_aside(flow, packet))) {
			tern_list_remove(&packet->link);
			tern_list_append(&tx->lost, &packet->link);
		}
	}
	if (stalled) {
		move_spared_to_front(&tx->short_bulk);
		move_spared_to_front(&tx->long_bulk);
	} else {
		/* It may have room for just one more. */
		tern_congestion_init(&tx->cc, 1, flow->transport->now_ns);
	}
}

static bool holds_spared_payload(const struct tern_list *packets)
{
	tern_list_for_each(link, packets)
		if (!tern_stall_would_refuse(tern_container_of(link, struct tern_packet, link)))
			return true;
	return false;
}

/* Whether the peer may be waiting for us: for payload that does not get through, or for room. */
static bool may_be_deadlock(const struct tern_flow *flow)
{
	return flow->rx.stalled || tern_stall_payload_waits(flow) ||
	       holds_spared_payload(&flow->tx.in_flight) || holds_spared_payload(&flow->tx.lost);
}

void tern_stall_on_ack(struct tern_flow *flow, bool stalled, bool advanced, uint32_t acked_pkts)
{
	stalled = stalled && flow->tx.oldest;
	flow->tx.stalled_stamp = flow->tx.last_stamp;
	if (advanced || stalled != flow->tx.peer_stalled)
		reconsider(flow, stalled);
	if (stalled && flow->probes < PROBES_BEFORE_DOUBT)
		flow->tx.oldest->resends = 0;
	/* A peer may be short of room for any time, but a deadlock runs into the peer timeout. */
	if (stalled && (acked_pkts || !may_be_deadlock(flow)))
		flow->tx.stuck_since_ns = flow->transport->now_ns;
	/* Payload has arrived, so there may be room now.
	 */
	if (stalled && acked_pkts && flow->tx.oldest->state == TERN_PACKET_LOST) {
		tern_list_remove(&flow->tx.oldest->link);
		tern_list_append(flow->tx.lost.next, &flow->tx.oldest->link);
	}
}
