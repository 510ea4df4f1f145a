#include "transport/sequence.h"

#include "transport/ack.h"

struct held_packet {
	struct tern_list link;
	uint32_t seq;
	uint16_t order, flags, len;
	uint8_t body[];
};

static struct held_packet *held_of(struct tern_list *link)
{
	return tern_container_of(link, struct held_packet, link);
}

static void free_first_held(struct tern_flow *flow)
{
	struct held_packet *held = held_of(tern_list_shift(&flow->rx.held));

	flow->transport->held_bytes -= sizeof(*held) + held->len;
	free(held);
}

void tern_sequence_clear(struct tern_flow *flow)
{
	while (!tern_list_empty(&flow->rx.held))
		free_first_held(flow);
	tern_ranges_clear(&flow->rx.ranges);
}

bool tern_sequence_seen(const struct tern_flow *flow, uint32_t seq)
{
	const struct tern_ranges *ranges = &flow->rx.ranges;

	return tern_seq_before(seq, flow->conn->rx_seq) ||
	       (ranges->count && tern_ranges_find(ranges->items, ranges->count, seq));
}

/* How many packets with records are still missing before this one. */
static int turns_ahead(const struct tern_flow *flow, uint16_t order)
{
	return (int16_t)(order - flow->conn->rx_order);
}

static inline enum tern_verdict hand_up_frame(struct tern_flow *flow,
					      const struct tern_frame *frame)
{
	const struct tern_channel_upcalls *upcalls = flow->transport->upcalls;
	enum tern_verdict verdict;
	struct tern_bulk bulk;

	if (tern_wire_is_bulk(frame->type)) {
		tern_wire_get_bulk(frame, &bulk);
		verdict = upcalls->bulk(&flow->channel, &bulk);
	} else {
		verdict = upcalls->record(&flow->channel, frame);
	}
	if (tern_unlikely(verdict == TERN_REJECTED))
		tern_transport_drop(flow->transport, TERN_DROP_BAD_FRAME);
	return verdict;
}

/*
 * Hands up a packet if it can be. Bulk that has no transfer although every earlier record is in
 * belongs to one that was refused or has failed, and is discarded.
 */
static inline bool hand_up(struct tern_flow *flow, uint16_t flags, uint16_t order,
			   const uint8_t *body, size_t len)
{
	const uint8_t *end = body + len;
	bool early = turns_ahead(flow, order) > 0;
	struct tern_frame frame;

	if (!(flags & TERN_HDR_RECORDS))
		return !tern_wire_next_frame(&body, end, &frame) ||
		       hand_up_frame(flow, &frame) != TERN_LATER || !early;
	if (early)
		return false;
	/* Only a peer that used one turn twice gets here with its turn past. */
	if (turns_ahead(flow, order) < 0) {
		tern_transport_drop(flow->transport, TERN_DROP_BAD_FRAME);
		return true;
	}
	for (uint16_t i = 0; tern_wire_next_frame(&body, end, &frame); i++) {
		if (i >= flow->rx.frames_done && hand_up_frame(flow, &frame) == TERN_LATER &&
		    !tern_wire_is_bulk(frame.type)) {
			flow->rx.frames_done = i;
			flow->rx.stalled = true;
			return false;
		}
	}
	flow->rx.frames_done = 0;
	flow->rx.stalled = false;
	flow->conn->rx_order++;
	return true;
}

static bool hold(struct tern_flow *flow, const struct tern_header *header, const uint8_t *body,
		 size_t len)
{
	struct tern_transport *transport = flow->transport;
	struct tern_list *before = flow->rx.held.prev;
	size_t size = sizeof(struct held_packet) + len;
	struct held_packet *held;

	if (transport->held_bytes + size > TERN_HELD_BYTES_MAX || !(held = malloc(size)))
		return false;
	transport->held_bytes += size;
	held->seq = header->seq;
	held->order = header->order;
	held->flags = header->flags;
	held->len = len;
	memcpy(held->body, body, len);
	while (before != &flow->rx.held && tern_seq_before(header->seq, held_of(before)->seq))
		before = before->prev;
	tern_list_append(before->next, &held->link);
	return true;
}

void tern_sequence_hand_up_held(struct tern_flow *flow)
{
	struct tern_conn *conn = flow->conn;
	uint32_t limit = conn->rx_seq + 2 * TERN_SPAN_PKTS;

	while (!tern_list_empty(&flow->rx.held)) {
		struct held_packet *held = held_of(flow->rx.held.next);

		if (!hand_up(flow, held->flags, held->order, held->body, held->len)) {
			limit = held->seq;
			break;
		}
		free_first_held(flow);
	}
	conn->rx_seq = tern_ranges_advance(&flow->rx.ranges, conn->rx_seq, limit);
}

/*
 * A packet that we cannot keep is not acknowledged. So that the first gap can always close, the
 * next packet in line takes no memory: it is handed up, or else dropped.
 */
static bool take(struct tern_flow *flow, const struct tern_header *header, const uint8_t *body,
		 size_t len)
{
	bool next_in_line = header->seq == flow->conn->rx_seq;

	if (!next_in_line && !tern_ranges_reserve(&flow->rx.ranges, header->seq))
		return false;
	if (!hand_up(flow, header->flags, header->order, body, len) &&
	    (next_in_line || flow->rx.stalled || !hold(flow, header, body, len)))
		return false;
	if (next_in_line)
		flow->conn->rx_seq++;
	else
		tern_ranges_add(&flow->rx.ranges, header->seq);
	if (flow->rx.ranges.count)
		tern_sequence_hand_up_held(flow);
	return true;
}

void tern_sequence_receive(struct tern_flow *flow, const struct tern_header *header,
			   const uint8_t *body, size_t len, const struct tern_rx *rx)
{
	const struct tern_ranges *ranges = &flow->rx.ranges;
	uint32_t base = flow->conn->rx_seq;
	uint32_t expected = ranges->count ? ranges->items[ranges->count - 1].end : base;

	/* A stream of records can use up our memory, and each that we then refuse leaves a gap. */
	if (tern_unlikely(!tern_ranges_grown(ranges)) && (header->flags & TERN_HDR_RECORDS) &&
	    (header->flags & TERN_HDR_MORE))
		tern_ranges_grow(&flow->rx.ranges);
	if (header->seq != expected && tern_sequence_seen(flow, header->seq))
		tern_ack_on_duplicate(flow, header, rx);
	else if (header->seq - base >= TERN_SPAN_PKTS)
		tern_transport_drop(flow->transport, TERN_DROP_MALFORMED);
	else if (take(flow, header, body, len))
		tern_ack_on_data(flow, header, rx, header->seq != expected);
	else
		tern_transport_drop(flow->transport, TERN_DROP_NO_ROOM);
}
