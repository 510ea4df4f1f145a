#include "transport/pack.h"

#include "transport/handshake.h"

/* Whatever else waits, so many packets give each queue a turn to go first. */
#define FILLS_PER_CYCLE 8

/* Long payloads take turns, so that one of gigabytes does not hold up the others. */
#define LONG_BULK_TURN_SHIFT 21

/* What an out counts for in queued_bytes before its record is sent. */
static uint64_t unsent_bytes(const struct tern_out *out)
{
	return TERN_FRAME_HEAD_SIZE + out->head_len + out->limit;
}

static struct tern_out *first_out(const struct tern_list *queue)
{
	return tern_list_first(queue, struct tern_out, link);
}

static void queue_payload(struct tern_flow_tx *tx, struct tern_out *out)
{
	uint64_t left = out->limit - out->sent;
	struct tern_list *queue = left <= TERN_SHORT_PAYLOAD ? &tx->short_bulk : &tx->long_bulk;

	tx->queued_bytes += left;
	if (left)
		tern_list_append(tern_unlikely(tx->peer_stalled) && tern_stall_spares(out)
					 ? queue->next
					 : queue,
				 &out->link);
}

void tern_out_queue(struct tern_flow *flow, struct tern_out *out, bool urgent)
{
	tern_list_append(urgent ? &flow->tx.urgent : &flow->tx.records, &out->link);
	out->urgent = urgent;
	flow->tx.queued_bytes += unsent_bytes(out);
	tern_flow_ready(flow);
	if (tern_unlikely(flow->peer->state == TERN_PEER_UNCONNECTED))
		tern_handshake_connect(flow);
}

void tern_out_cancel(struct tern_flow *flow, struct tern_out *out)
{
	tern_list_remove(&out->link);
	flow->tx.queued_bytes -= unsent_bytes(out);
}

void tern_out_set_limit(struct tern_flow *flow, struct tern_out *out, uint64_t limit)
{
	flow->tx.queued_bytes -= out->limit - out->sent;
	tern_list_remove(&out->link);
	out->granted |= limit > out->limit;
	out->limit = tern_max(limit, out->sent);
	queue_payload(&flow->tx, out);
	tern_flow_ready(flow);
}

/* A packet being filled. */
struct filling {
	struct tern_flow *flow;
	struct tern_packet *packet;
	struct tern_out **next_record;
	size_t room;
	const struct tern_out *record_before; /* the last one in an earlier packet */
	bool payload_only;
};

static inline void take_records(struct filling *filling, struct tern_list *queue)
{
	struct tern_flow_tx *tx = &filling->flow->tx;

	while (!tern_list_empty(queue)) {
		struct tern_out *out = first_out(queue);
		size_t size = TERN_FRAME_HEAD_SIZE + out->head_len;

		if (size > filling->room || filling->payload_only)
			return;
		tern_list_shift(queue);
		tx->queued_bytes -= unsent_bytes(out);
		if (out->withdrawn)
			out->limit = 0;
		out->sent = out->inline_len = tern_min(out->limit, filling->room - size);
		out->first_sent_ns = filling->flow->transport->now_ns;
		out->unacked_frames++;
		out->next_in_packet = NULL;
		tx->last_record = out;
		*filling->next_record = out;
		filling->next_record = &out->next_in_packet;
		filling->room -= size + out->inline_len;
		queue_payload(tx, out);
	}
}

static inline void take_bulk(struct filling *filling, struct tern_list *queue)
{
	struct tern_packet *packet = filling->packet;
	struct tern_out *out;
	uint64_t left, taken;

	if (packet->bulk || tern_list_empty(queue) || filling->room <= TERN_BULK_HEAD_SIZE)
		return;
	out = first_out(queue);
	if (tern_unlikely(filling->flow->tx.peer_stalled) && !tern_stall_spares(out))
		return;
	/*
	 * A receiver that has no room for one record takes no later packet with records. Payload
	 * that it waits for, and that would give it room again, must not be in such a packet.
	 */
	if (out != filling->record_before || out->granted) {
		if (packet->records)
			return;
		filling->payload_only = true;
	}
	left = out->limit - out->sent;
	packet->bulk = out;
	packet->bulk_offset = out->sent;
	packet->bulk_len = out->withdrawn ? 0 : tern_min(left, filling->room - TERN_BULK_HEAD_SIZE);
	filling->room -= TERN_BULK_HEAD_SIZE + packet->bulk_len;
	taken = out->withdrawn ? left : packet->bulk_len;
	filling->flow->tx.queued_bytes -= taken;
	out->sent += taken;
	out->unacked_frames++;
	if (taken == left)
		tern_list_shift(queue);
	else if ((out->sent ^ packet->bulk_offset) >> LONG_BULK_TURN_SHIFT &&
		 !filling->flow->tx.peer_stalled)
		tern_list_append(queue, tern_list_shift(queue));
}

/* Whether records wait behind what the peer asked for, of which there need be no end. */
static bool answers_come_first(const struct tern_flow_tx *tx)
{
	if (!tern_list_empty(&tx->urgent))
		return true;
	return !tern_list_empty(&tx->short_bulk) &&
	       (first_out(&tx->short_bulk)->urgent || first_out(&tx->short_bulk)->granted);
}

void tern_pack_fill(struct tern_flow *flow, struct tern_packet *packet, size_t room)
{
	struct tern_flow_tx *tx = &flow->tx;
	struct filling filling = { flow, packet,	  &packet->records,
				   room, tx->last_record, tx->peer_stalled };
	unsigned int turn = ++tx->fills % FILLS_PER_CYCLE;

	packet->records = packet->bulk = NULL;
	if (turn == 0 || turn == FILLS_PER_CYCLE / 2)
		take_bulk(&filling, &tx->long_bulk);
	else if (turn == 2)
		take_bulk(&filling, &tx->short_bulk);
	else if (turn == 6 && answers_come_first(tx))
		take_records(&filling, &tx->records);
	take_records(&filling, &tx->urgent);
	take_bulk(&filling, &tx->short_bulk);
	take_records(&filling, &tx->records);
	take_bulk(&filling, &tx->long_bulk);
	packet->body_len = room - filling.room;
	TERN_ASSERT(packet->records || packet->bulk);
}

uint32_t tern_pack_run_pkts(const struct tern_flow *flow, const struct tern_packet *packet)
{
	const struct tern_flow_tx *tx = &flow->tx;
	const struct tern_out *out = packet->bulk;
	uint64_t end = out->limit;

	if (!tern_list_empty(&tx->urgent))
		return 0;
	if (tx->long_bulk.next == &out->link) {
		if (!tern_list_empty(&tx->short_bulk) || !tern_list_empty(&tx->records))
			return 0;
		end = tern_min(end, ((out->sent >> LONG_BULK_TURN_SHIFT) + 1)
					    << LONG_BULK_TURN_SHIFT);
	} else if (tx->short_bulk.next != &out->link || !tern_list_empty(&tx->long_bulk)) {
		return 0;
	}
	/* The packet that ends a payload, or its turn, changes the queues. */
	return (end - out->sent - 1) / packet->bulk_len;
}

void tern_pack_take_run(struct tern_flow *flow, const struct tern_packet *packet, uint32_t count)
{
	uint64_t bytes = (uint64_t)count * packet->bulk_len;

	flow->tx.queued_bytes -= bytes;
	packet->bulk->sent += bytes;
	packet->bulk->unacked_frames += count;
}

size_t tern_pack_write(const struct tern_packet *packet, uint8_t *body)
{
	uint8_t *at = packet->bulk ? tern_pack_write_bulk(packet, body) : body;

	for (const struct tern_out *out = packet->records; out; out = out->next_in_packet) {
		size_t inline_len = out->withdrawn ? 0 : out->inline_len;

		tern_wire_put_frame_head(&at,
					 out->type | (out->withdrawn ? TERN_FRAME_WITHDRAWN : 0),
					 out->head_len + inline_len);
		memcpy(at, out->head, out->head_len);
		at += out->head_len;
		if (inline_len)
			tern_iov_read(at, out->iov, out->iov_count, 0, inline_len);
		at += inline_len;
	}
	return at - body;
}
