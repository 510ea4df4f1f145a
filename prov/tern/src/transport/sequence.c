#include "transport/sequence.h"

#include "transport/ack.h"
#include "transport/shortcut.h"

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

void *tern_sequence_alloc(struct tern_transport *transport, size_t size, bool next_in_line)
{
	void *memory;

	if ((!next_in_line && transport->held_bytes + size > TERN_HELD_BYTES_MAX) ||
	    !(memory = malloc(size)))
		return NULL;
	transport->held_bytes += size;
	return memory;
}

void tern_sequence_free(struct tern_transport *transport, void *memory, size_t size)
{
	transport->held_bytes -= size;
	free(memory);
}

void tern_sequence_refuse(struct tern_active_conn *active, const struct tern_header *header)
{
	if (header->seq == active->conn->rx_seq && (header->flags & TERN_HDR_RECORDS))
		active->sequence.stalled = true;
	tern_transport_drop(active->transport, TERN_DROP_NO_ROOM);
}

static void free_first_held(struct tern_active_conn *active)
{
	struct held_packet *held = held_of(tern_list_shift(&active->sequence.held));

	tern_sequence_free(active->transport, held, sizeof(*held) + held->len);
}

void tern_sequence_clear(struct tern_active_conn *active)
{
	while (!tern_list_empty(&active->sequence.held))
		free_first_held(active);
	tern_ranges_clear(&active->sequence.ranges);
}

bool tern_sequence_seen(const struct tern_active_conn *active, uint32_t seq)
{
	const struct tern_ranges *ranges = &active->sequence.ranges;

	return tern_seq_before(seq, active->conn->rx_seq) ||
	       (ranges->count && tern_ranges_find(ranges->items, ranges->count, seq));
}

/* How many packets with records are still missing before this one. */
static int turns_ahead(const struct tern_active_conn *active, uint16_t order)
{
	return (int16_t)(order - active->conn->rx_order);
}

static inline enum tern_verdict deliver_frame(struct tern_active_conn *active,
					      const struct tern_frame *frame)
{
	const struct tern_channel_upcalls *upcalls = active->transport->upcalls;
	enum tern_verdict verdict;
	struct tern_bulk bulk;

	if (tern_wire_is_bulk(frame->type)) {
		tern_wire_get_bulk(frame, &bulk);
		verdict = upcalls->bulk(&active->channel, &bulk);
	} else if (tern_unlikely(frame->type == TERN_SHORTCUT_RECORD) && tern_shortcut_of(active)) {
		struct tern_shortcut *shortcut = tern_shortcut_of(active);

		verdict = shortcut->ops->record(shortcut, &active->conn->channel, frame);
	} else {
		verdict = upcalls->record(&active->channel, frame);
	}
	if (tern_unlikely(verdict == TERN_REJECTED))
		tern_transport_drop(active->transport, TERN_DROP_BAD_FRAME);
	return verdict;
}

/*
 * Delivers a packet if it can be. Bulk that has no transfer although every earlier record is in
 * belongs to one that was refused or has failed, and is discarded.
 */
static inline bool deliver(struct tern_active_conn *active, uint16_t flags, uint16_t order,
			   const uint8_t *body, size_t len)
{
	const uint8_t *end = body + len;
	bool early = turns_ahead(active, order) > 0;
	struct tern_frame frame;

	if (!(flags & TERN_HDR_RECORDS))
		return !tern_wire_next_frame(&body, end, &frame) ||
		       deliver_frame(active, &frame) != TERN_LATER || !early;
	if (early)
		return false;
	/* Only a peer that gave two packets the same order gets here. */
	if (turns_ahead(active, order) < 0) {
		tern_transport_drop(active->transport, TERN_DROP_BAD_FRAME);
		return true;
	}
	for (uint16_t i = 0; tern_wire_next_frame(&body, end, &frame); i++) {
		if (i >= active->sequence.frames_done &&
		    deliver_frame(active, &frame) == TERN_LATER && !tern_wire_is_bulk(frame.type)) {
			active->sequence.frames_done = i;
			active->sequence.stalled = true;
			return false;
		}
	}
	active->sequence.frames_done = 0;
	active->sequence.stalled = false;
	active->conn->rx_order++;
	return true;
}

static bool hold(struct tern_active_conn *active, const struct tern_header *header,
		 const uint8_t *body, size_t len)
{
	struct tern_list *before = active->sequence.held.prev;
	struct held_packet *held =
		tern_sequence_alloc(active->transport, sizeof(*held) + len, false);

	if (!held)
		return false;
	held->seq = header->seq;
	held->order = header->order;
	held->flags = header->flags;
	held->len = len;
	memcpy(held->body, body, len);
	while (before != &active->sequence.held &&
	       tern_seq_before(header->seq, held_of(before)->seq))
		before = before->prev;
	tern_list_append(before->next, &held->link);
	return true;
}

void tern_sequence_deliver_held(struct tern_active_conn *active)
{
	struct tern_conn *conn = active->conn;
	uint32_t limit = conn->rx_seq + 2 * TERN_SPAN_PKTS;

	while (!tern_list_empty(&active->sequence.held)) {
		struct held_packet *held = held_of(active->sequence.held.next);

		if (!deliver(active, held->flags, held->order, held->body, held->len)) {
			limit = held->seq;
			break;
		}
		free_first_held(active);
	}
	conn->rx_seq = tern_ranges_advance(&active->sequence.ranges, conn->rx_seq, limit);
}

/*
 * A packet that we cannot keep is not acknowledged. So that the first gap can always close, the
 * next packet in line takes no memory: it is delivered, or else dropped.
 */
static bool take(struct tern_active_conn *active, const struct tern_header *header,
		 const uint8_t *body, size_t len)
{
	bool next_in_line = header->seq == active->conn->rx_seq;

	if (!next_in_line && !tern_ranges_reserve(&active->sequence.ranges, header->seq))
		return false;
	if (!deliver(active, header->flags, header->order, body, len) &&
	    (next_in_line || active->sequence.stalled || !hold(active, header, body, len)))
		return false;
	if (next_in_line)
		active->conn->rx_seq++;
	else
		tern_ranges_add(&active->sequence.ranges, header->seq);
	if (active->sequence.ranges.count)
		tern_sequence_deliver_held(active);
	return true;
}

void tern_sequence_receive(struct tern_active_conn *active, struct tern_path *path,
			   const struct tern_header *header, const uint8_t *body, size_t len,
			   const struct tern_rx *rx)
{
	const struct tern_ranges *ranges = &active->sequence.ranges;
	uint32_t base = active->conn->rx_seq;
	uint32_t expected = ranges->count ? ranges->items[ranges->count - 1].end : base;

	/* A stream of records can use up our memory, and each that we then refuse leaves a gap. */
	if (tern_unlikely(!tern_ranges_grown(ranges)) && (header->flags & TERN_HDR_RECORDS) &&
	    (header->flags & TERN_HDR_MORE))
		tern_ranges_grow(&active->sequence.ranges);
	if (header->seq != expected && tern_sequence_seen(active, header->seq))
		tern_ack_on_duplicate(active, path, header, rx);
	else if (header->seq - base >= TERN_SPAN_PKTS)
		tern_transport_drop(active->transport, TERN_DROP_MALFORMED);
	else if (take(active, header, body, len))
		tern_ack_on_data(active, path, header, rx, header->seq != expected);
	else
		tern_transport_drop(active->transport, TERN_DROP_NO_ROOM);
}

uint32_t tern_sequence_receive_followers(struct tern_active_conn *active,
					 const struct tern_header *header, const uint8_t *packet,
					 size_t len, uint32_t limit)
{
	const uint8_t *body = packet + TERN_HEADER_SIZE;
	struct tern_frame frame;
	uint32_t count = 0;

	if ((header->flags & TERN_HDR_RECORDS) || header->seq + 1 != active->conn->rx_seq ||
	    active->sequence.ranges.count || !tern_wire_next_frame(&body, packet + len, &frame) ||
	    body != packet + len)
		return 0;
	for (; count < limit && tern_wire_follows(packet, packet + len); count++) {
		packet += len;
		frame.body += len;
		if (deliver_frame(active, &frame) == TERN_LATER)
			break;
		active->conn->rx_seq++;
	}
	return count;
}
