#include "transport/audit.h"

#if TERN_ASSERTING

/* Adds the bytes that the queue has left to send, and returns its length. */
static size_t audit_queue(struct tern_list *queue, bool of_records, uint64_t *bytes)
{
	size_t count = 0;

	tern_list_for_each(link, queue) {
		const struct tern_tx_item *item =
			tern_container_of(link, struct tern_tx_item, link);

		if (of_records) {
			TERN_ASSERT(item->first_sent_ns == TERN_NEVER && !item->unacked_frames);
			*bytes += TERN_FRAME_HEAD_SIZE + item->head_len + item->limit;
		} else {
			TERN_ASSERT(item->first_sent_ns != TERN_NEVER && item->sent < item->limit);
			*bytes += item->limit - item->sent;
		}
		count++;
	}
	return count;
}

static size_t audit_queues(struct tern_tx_queues *tx)
{
	uint64_t bytes = 0;
	size_t count = audit_queue(&tx->urgent, true, &bytes);

	count += audit_queue(&tx->records, true, &bytes);
	count += audit_queue(&tx->short_bulk, false, &bytes);
	count += audit_queue(&tx->long_bulk, false, &bytes);
	TERN_ASSERT(bytes == tx->queued_bytes);
	return count;
}

/* Returns how many packets the list stands for. */
static uint32_t audit_packet_list(struct tern_list *list, enum tern_packet_state state)
{
	uint32_t pkts = 0;

	tern_list_for_each(link, list) {
		const struct tern_packet *packet =
			tern_container_of(link, struct tern_packet, link);

		TERN_ASSERT(packet->state == state);
		TERN_ASSERT(!packet->followers || state == TERN_PACKET_IN_FLIGHT);
		pkts += 1 + packet->followers;
	}
	return pkts;
}

static size_t audit_packets(struct tern_active_conn *active)
{
	uint32_t seq = active->sent.oldest ? active->sent.oldest->seq : active->conn->tx_seq;
	uint32_t pkts[TERN_PACKET_ARRIVED + 1] = { 0 };
	size_t count = 0;

	TERN_ASSERT(active->conn->tx_seq - seq <= TERN_SPAN_PKTS);
	for (const struct tern_packet *packet = active->sent.oldest; packet;
	     packet = packet->next) {
		TERN_ASSERT(packet->seq == seq && (packet->next || packet == active->sent.newest));
		TERN_ASSERT(!packet->bulk || packet->bulk->unacked_frames > packet->followers);
		for (const struct tern_tx_item *item = packet->records; item;
		     item = item->next_in_packet)
			TERN_ASSERT(item->unacked_frames);
		seq += 1 + packet->followers;
		pkts[packet->state] += 1 + packet->followers;
		count++;
	}
	TERN_ASSERT(seq == active->conn->tx_seq);
	tern_for_each_path(path, active) {
		TERN_ASSERT(audit_packet_list(&path->sent.in_flight, TERN_PACKET_IN_FLIGHT) ==
			    path->sent.in_flight_pkts);
		pkts[TERN_PACKET_IN_FLIGHT] -= path->sent.in_flight_pkts;
	}
	TERN_ASSERT(!pkts[TERN_PACKET_IN_FLIGHT]);
	TERN_ASSERT(audit_packet_list(&active->sent.lost, TERN_PACKET_LOST) +
			    audit_packet_list(&active->sent.refused, TERN_PACKET_LOST) ==
		    pkts[TERN_PACKET_LOST]);
	return count;
}

void tern_audit(struct tern_active_conn *active)
{
	size_t walked;

	TERN_ASSERT(tern_conn_active(active->conn) == active);
	TERN_ASSERT(!active->sent.oldest || tern_conn_connected(active->conn));
	TERN_ASSERT(active->stall.peer_stalled ? active->sent.oldest != NULL
					       : tern_list_empty(&active->sent.refused));
	tern_for_each_path(path, active) {
		TERN_ASSERT(!path->sent.in_flight_pkts || tern_path_validated(active, path));
		TERN_ASSERT(path->loss.echo_stamp <= path->output.echoable_stamp &&
			    path->output.echoable_stamp <= path->output.last_stamp);
		TERN_ASSERT(path->congestion.window > 0 &&
			    path->congestion.window <= TERN_SPAN_PKTS);
	}
	if (active->audit.skips) {
		active->audit.skips--;
		return;
	}
	/* Long queues are walked less often, which keeps the cost of each call constant. */
	walked = audit_queues(&active->pack) + audit_packets(active);
	active->audit.skips = tern_min(walked / 8, UINT16_MAX);
}

#endif
