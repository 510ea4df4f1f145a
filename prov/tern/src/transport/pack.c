#include "transport/pack.h"

#include "transport/schedule.h"

/* Whatever else waits, so many packets give each queue a turn to go first. */
#define FILLS_PER_CYCLE 32

/* Long payloads take turns, so that one of gigabytes does not hold up the others. */
#define LONG_BULK_TURN_SHIFT 21

/* An item that may wait leaves with the next turn, which the timer brings about by then. */
#define WAIT_MAX_NS (150 * TERN_US)

/* What a tx item counts for in queued_bytes before its record is sent. */
static uint64_t unsent_bytes(const struct tern_tx_item *item)
{
	return TERN_FRAME_HEAD_SIZE + item->head_len + item->limit;
}

static struct tern_tx_item *first_item(const struct tern_list *queue)
{
	return tern_list_first(queue, struct tern_tx_item, link);
}

static void queue_payload(struct tern_active_conn *active, struct tern_tx_item *item)
{
	struct tern_tx_queues *tx = &active->pack;
	uint64_t left = item->limit - item->sent;
	struct tern_list *queue = left <= TERN_SHORT_PAYLOAD ? &tx->short_bulk : &tx->long_bulk;

	tx->queued_bytes += left;
	if (left)
		tern_list_append(tern_unlikely(active->stall.peer_stalled) &&
						 tern_pack_placeable(item)
					 ? queue->next
					 : queue,
				 &item->link);
}

void tern_pack_queue(struct tern_active_conn *active, struct tern_tx_item *item, bool urgent)
{
	tern_list_append(urgent ? &active->pack.urgent : &active->pack.records, &item->link);
	item->urgent = urgent;
	active->pack.queued_bytes += unsent_bytes(item);
	if (tern_unlikely(item->may_wait))
		tern_schedule_timer(active, active->transport->now_ns + WAIT_MAX_NS);
	else
		tern_schedule_send(active);
}

void tern_pack_unqueue(struct tern_active_conn *active, struct tern_tx_item *item)
{
	tern_list_remove(&item->link);
	active->pack.queued_bytes -= unsent_bytes(item);
}

void tern_pack_set_limit(struct tern_active_conn *active, struct tern_tx_item *item, uint64_t limit)
{
	active->pack.queued_bytes -= item->limit - item->sent;
	tern_list_remove(&item->link);
	item->granted |= limit > item->limit && !item->withdrawn;
	item->limit = tern_max(limit, item->sent);
	queue_payload(active, item);
	tern_schedule_send(active);
}

static bool starts_with_placeable(const struct tern_list *queue)
{
	return !tern_list_empty(queue) &&
	       tern_pack_placeable(tern_list_first(queue, struct tern_tx_item, link));
}

bool tern_pack_has_placeable(const struct tern_active_conn *active)
{
	return starts_with_placeable(&active->pack.short_bulk) ||
	       starts_with_placeable(&active->pack.long_bulk);
}

static void move_placeable_to_front(struct tern_list *queue)
{
	struct tern_list *first_refused = NULL;

	tern_list_for_each(link, queue) {
		if (!tern_pack_placeable(tern_container_of(link, struct tern_tx_item, link))) {
			first_refused = first_refused ? first_refused : link;
		} else if (first_refused) {
			tern_list_remove(link);
			tern_list_append(first_refused, link);
		}
	}
}

void tern_pack_placeable_first(struct tern_active_conn *active)
{
	move_placeable_to_front(&active->pack.short_bulk);
	move_placeable_to_front(&active->pack.long_bulk);
}

/* A packet being filled. */
struct filling {
	struct tern_active_conn *active;
	struct tern_packet *packet;
	struct tern_tx_item **next_record;
	size_t room;
	const struct tern_tx_item *record_before; /* the last one in an earlier packet */
	bool payload_only;
};

static inline void take_records(struct filling *filling, struct tern_list *queue)
{
	struct tern_tx_queues *tx = &filling->active->pack;

	while (!tern_list_empty(queue)) {
		struct tern_tx_item *item = first_item(queue);
		size_t size = TERN_FRAME_HEAD_SIZE + item->head_len;

		if (size > filling->room || filling->payload_only)
			return;
		tern_list_shift(queue);
		tx->queued_bytes -= unsent_bytes(item);
		if (item->withdrawn)
			item->limit = 0;
		item->sent = item->inline_len = tern_min(item->limit, filling->room - size);
		item->first_sent_ns = filling->active->transport->now_ns;
		item->unacked_frames++;
		item->next_in_packet = NULL;
		tx->last_record = item;
		*filling->next_record = item;
		filling->next_record = &item->next_in_packet;
		filling->room -= size + item->inline_len;
		queue_payload(filling->active, item);
	}
}

static inline void take_bulk(struct filling *filling, struct tern_list *queue)
{
	struct tern_packet *packet = filling->packet;
	struct tern_tx_item *item;
	uint64_t left, taken;

	if (packet->bulk || tern_list_empty(queue) || filling->room <= TERN_BULK_HEAD_SIZE)
		return;
	item = first_item(queue);
	if (tern_unlikely(filling->active->stall.peer_stalled) && !tern_pack_placeable(item))
		return;
	/*
	 * A receiver that has no room for one record takes no later packet with records. Payload
	 * that it waits for, and that would give it room again, must not be in such a packet.
	 */
	if (item != filling->record_before || item->granted) {
		if (packet->records)
			return;
		filling->payload_only = true;
	}
	left = item->limit - item->sent;
	packet->bulk = item;
	packet->bulk_offset = item->sent;
	packet->bulk_len =
		item->withdrawn ? 0 : tern_min(left, filling->room - TERN_BULK_HEAD_SIZE);
	filling->room -= TERN_BULK_HEAD_SIZE + packet->bulk_len;
	taken = item->withdrawn ? left : packet->bulk_len;
	filling->active->pack.queued_bytes -= taken;
	item->sent += taken;
	item->unacked_frames++;
	if (taken == left)
		tern_list_shift(queue);
	else if ((item->sent ^ packet->bulk_offset) >> LONG_BULK_TURN_SHIFT &&
		 !filling->active->stall.peer_stalled)
		tern_list_append(queue, tern_list_shift(queue));
}

/* Whether records wait behind what the peer asked for, which may never run out. */
static bool answers_come_first(const struct tern_tx_queues *tx)
{
	if (!tern_list_empty(&tx->urgent))
		return true;
	return !tern_list_empty(&tx->short_bulk) &&
	       (first_item(&tx->short_bulk)->urgent || first_item(&tx->short_bulk)->granted);
}

void tern_pack_fill(struct tern_active_conn *active, struct tern_packet *packet, size_t room)
{
	struct tern_tx_queues *tx = &active->pack;
	struct filling filling = { active, packet,	    &packet->records,
				   room,   tx->last_record, active->stall.peer_stalled };
	unsigned int turn = ++tx->fills % FILLS_PER_CYCLE;

	packet->records = packet->bulk = NULL;
	if (turn % 4 == 0)
		take_bulk(&filling, &tx->long_bulk);
	else if (turn % 8 == 2)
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

uint32_t tern_pack_run_pkts(const struct tern_active_conn *active, const struct tern_packet *packet)
{
	const struct tern_tx_queues *tx = &active->pack;
	const struct tern_tx_item *item = packet->bulk;
	uint64_t end = item->limit;

	if (!tern_list_empty(&tx->urgent))
		return 0;
	if (tx->long_bulk.next == &item->link) {
		if (!tern_list_empty(&tx->short_bulk) || !tern_list_empty(&tx->records))
			return 0;
		end = tern_min(end, ((item->sent >> LONG_BULK_TURN_SHIFT) + 1)
					    << LONG_BULK_TURN_SHIFT);
	} else if (tx->short_bulk.next != &item->link || !tern_list_empty(&tx->long_bulk)) {
		return 0;
	}
	/* The packet that ends a payload, or its turn, changes the queues. */
	return (end - item->sent - 1) / packet->bulk_len;
}

void tern_pack_take_run(struct tern_active_conn *active, const struct tern_packet *packet,
			uint32_t count)
{
	uint64_t bytes = (uint64_t)count * packet->bulk_len;

	active->pack.queued_bytes -= bytes;
	packet->bulk->sent += bytes;
	packet->bulk->unacked_frames += count;
}

size_t tern_pack_write(const struct tern_packet *packet, uint8_t *body)
{
	uint8_t *at = packet->bulk ? tern_pack_write_bulk(packet, body) : body;

	for (const struct tern_tx_item *item = packet->records; item; item = item->next_in_packet) {
		size_t inline_len = item->withdrawn ? 0 : item->inline_len;

		tern_wire_put_frame_head(&at,
					 item->type | (item->withdrawn ? TERN_FRAME_WITHDRAWN : 0),
					 item->head_len + inline_len);
		memcpy(at, item->head, item->head_len);
		at += item->head_len;
		if (inline_len)
			tern_iov_read(at, item->iov, item->iov_count, 0, inline_len);
		at += inline_len;
	}
	return at - body;
}
