#include "local/writer.h"

#include "local/pull.h"
#include "util/iov.h"

/* Below this, the system call of a single copy costs more than the second copy. */
#define PULL_MIN (UINT64_C(8) << 10)

/*
 * Once source and destination outgrow a core's cache, two cores that copy at once, one into blocks
 * and one out, beat the kernel's single copy.
 */
#define TWO_CORES_MIN (UINT64_C(768) << 10)

/* For how long a sleep, or payload that crossed ours, suggests that we have no core to spare. */
#define OCCUPIED_NS (2 * TERN_MS)

/* One slow reader must leave blocks for the others. */
#define PAIR_BLOCKS_MAX (TERN_BLOCK_COUNT / 2)

/* A later record waits for this many copies of long payloads at most. */
#define LONG_PULLS_MAX 3

/* Long payloads take turns, so that one of gigabytes does not hold up the others. */
#define LONG_BULK_TURN_SHIFT 21

/* How long records wait before we try again, such as after the reader had no room for one. */
#define PAUSE_NS TERN_MS

_Static_assert(TERN_UNACKED_SLOTS >= TERN_RING_LINES, "each frame in the ring has an entry");
_Static_assert(TERN_RING_HEAD_SIZE + sizeof(struct tern_ring_part) + TERN_INLINE_PART_MAX <
			       TERN_RING_LINES / 2 * TERN_LINE &&
		       TERN_RECORD_HEAD_MAX + TERN_INLINE_MAX <= TERN_INLINE_PART_MAX,
	       "any frame fits an empty ring, wherever its tail is");

void tern_writer_init(struct tern_pair *pair)
{
	struct tern_pair_tx *tx = &pair->tx;

	tx->acked = tx->shown.position = tx->tail.position = TERN_RING_FIRST_POSITION;
	tern_list_init(&tx->urgent);
	tern_list_init(&tx->records);
	tern_list_init(&tx->short_bulk);
	tern_list_init(&tx->long_bulk);
}

static struct tern_tx_item *first_item(const struct tern_list *queue)
{
	return tern_list_first(queue, struct tern_tx_item, link);
}

static struct tern_unacked *unacked_at(struct tern_pair *pair, uint32_t count)
{
	return &pair->unacked[count % TERN_UNACKED_SLOTS];
}

static bool record_is_sent(const struct tern_tx_item *item)
{
	return item->first_sent_ns != TERN_NEVER;
}

/* What an item on a queue counts for in queued_bytes. Never 0. */
static uint64_t unsent_bytes(const struct tern_tx_item *item)
{
	return (record_is_sent(item) ? 0 : TERN_RING_HEAD_SIZE) + item->limit - item->sent;
}

static inline struct tern_list *queue_for(struct tern_pair_tx *tx, const struct tern_tx_item *item)
{
	if (!record_is_sent(item))
		return item->urgent ? &tx->urgent : &tx->records;
	return item->limit - item->sent <= TERN_SHORT_PAYLOAD ? &tx->short_bulk : &tx->long_bulk;
}

static inline void enqueue(struct tern_pair_tx *tx, struct tern_tx_item *item, bool first)
{
	struct tern_list *queue = queue_for(tx, item);

	tx->queued_bytes += unsent_bytes(item);
	tern_list_append(first ? queue->next : queue, &item->link);
}

static inline void dequeue(struct tern_pair_tx *tx, struct tern_tx_item *item)
{
	if (tern_list_empty(&item->link))
		return;
	tx->queued_bytes -= unsent_bytes(item);
	tern_list_remove(&item->link);
}

static void pause_records(struct tern_pair *pair)
{
	pair->tx.paused_until_ns = pair->local->now_ns + PAUSE_NS;
	tern_list_remove(&pair->paused);
	tern_list_append(&pair->local->paused, &pair->paused);
}

/* While the connection is being retired, the peer may agree to that without looking at the ring. */
static inline void pause_if_ending(struct tern_pair *pair)
{
	if (tern_unlikely(!(tern_transport_status(pair->channel) & TERN_CHANNEL_OPEN)))
		pause_records(pair);
}

void tern_writer_resume(struct tern_pair *pair)
{
	pair->tx.paused_until_ns = 0;
	tern_list_remove(&pair->paused);
	pause_if_ending(pair);
	tern_pair_mark_pending(pair);
}

/* While an item is unsettled, the transport keeps the channel active and watches the peer. */
static inline void start_waiting(struct tern_pair *pair)
{
	if (pair->tx.waiting)
		return;
	/* The time of the last round is good enough, unless nothing has happened since. */
	if (!pair->rx.polled)
		tern_local_clock(pair->local);
	pair->tx.waiting = true;
	pair->tx.stuck_ns = 0;
	pair->tx.asked_ns = pair->tx.checked_ns = pair->local->now_ns;
	tern_channel_expect_answer(pair->channel->active);
	pause_if_ending(pair);
}

static inline void stop_waiting(struct tern_pair *pair)
{
	if (!pair->tx.waiting)
		return;
	pair->tx.waiting = false;
	tern_channel_stop_expecting(pair->channel->active);
}

static inline void stop_waiting_if_done(struct tern_pair *pair)
{
	if (!pair->tx.queued_bytes && !tern_writer_in_flight(pair))
		stop_waiting(pair);
}

void tern_writer_queue(struct tern_pair *pair, struct tern_tx_item *item, bool urgent)
{
	item->urgent = urgent;
	enqueue(&pair->tx, item, false);
	start_waiting(pair);
	tern_pair_mark_pending(pair);
}

void tern_writer_unqueue(struct tern_pair *pair, struct tern_tx_item *item)
{
	dequeue(&pair->tx, item);
	stop_waiting_if_done(pair);
}

void tern_writer_grant(struct tern_pair *pair, struct tern_tx_item *item, uint64_t limit)
{
	dequeue(&pair->tx, item);
	item->limit = tern_max(limit, item->sent);
	if (item->sent == item->limit) {
		stop_waiting_if_done(pair);
		return;
	}
	enqueue(&pair->tx, item, false);
	start_waiting(pair);
	tern_pair_mark_pending(pair);
}

void tern_writer_withdraw(struct tern_pair *pair, struct tern_tx_item *item)
{
	item->withdrawn = true;
	for (uint32_t i = pair->tx.oldest; item->unacked_frames && i != pair->tx.newest; i++) {
		const struct tern_unacked *frame = unacked_at(pair, i);

		if (frame->item == item && frame->kind == TERN_RING_PULL)
			tern_pull_withdraw(pair, frame->index);
	}
}

/* A line that the reader has seen is in its cache. Taking it back early hides that wait. */
static void prefetch_batch(const struct tern_pair_tx *tx)
{
	uint32_t room = TERN_RING_LINES - (tx->tail.position - tx->acked);
	uint32_t lines = tern_min(tern_min(tx->queued_bytes / TERN_RING_HEAD_SIZE + 1, room), 32);

	for (uint32_t i = 0; i < lines; i++)
		tern_prefetch_for_writing(&tx->ring->lines[(tx->tail.index + i) % TERN_RING_LINES]);
}

/*
 * A reader on our heels would take each line while we write it, so the first frame of a run is
 * published last, by show.
 */
static inline void append(struct tern_pair *pair, struct tern_ring_header header, uint32_t lines)
{
	struct tern_pair_tx *tx = &pair->tx;
	struct tern_ring_cursor frame = tx->tail;

	header.ack = pair->rx.head.position;
	tx->ring->lines[tx->tail.index].header = header;
	tern_ring_append(tx->ring, &tx->tail, lines);
	if (frame.position != tx->shown.position)
		tern_ring_publish(tx->ring, &frame);
}

static inline void show(struct tern_pair *pair)
{
	struct tern_pair_tx *tx = &pair->tx;

	if (tx->shown.position == tx->tail.position)
		return;
	tern_ring_publish(tx->ring, &tx->shown);
	tx->shown = tx->tail;
	pair->owes_notice = true;
	pair->channel->active->next_write = &tx->ring->lines[tx->tail.index];
	/* Appending the next frame will read the line after it. */
	__builtin_prefetch(&tx->ring->lines[(tx->tail.index + 1) % TERN_RING_LINES]);
}

/* Finds room at the tail for a body of len bytes, and returns that. NULL if the ring is full. */
static inline uint8_t *reserve(struct tern_pair *pair, size_t len)
{
	struct tern_pair_tx *tx = &pair->tx;
	uint32_t lines = tern_ring_lines_for(len), to_end = TERN_RING_LINES - tx->tail.index;
	uint32_t padding = lines > to_end ? to_end : 0;

	if (tern_unlikely(tx->tail.position - tx->acked + padding + lines >= TERN_RING_LINES))
		return NULL;
	if (tern_unlikely(padding))
		append(pair, (struct tern_ring_header){ .kind = TERN_RING_PADDING }, padding);
	return tern_ring_body(tx->ring, tx->tail.index);
}

/* Appends the reserved frame, which carries the item's next payload_len bytes. */
static inline struct tern_unacked *commit(struct tern_pair *pair, struct tern_tx_item *item,
					  struct tern_ring_header header, uint64_t payload_len)
{
	struct tern_pair_tx *tx = &pair->tx;
	struct tern_unacked *frame = unacked_at(pair, tx->newest++);
	bool elsewhere = header.kind == TERN_RING_BLOCK || header.kind == TERN_RING_PULL;
	uint64_t bytes = TERN_RING_HEAD_SIZE + header.len + (elsewhere ? payload_len : 0);

	*frame = (struct tern_unacked){ item,		item->sent,  tx->tail.position,
					tx->tail.index, header.kind, 0 };
	append(pair, header, tern_ring_lines_for(header.len));
	item->sent += payload_len;
	item->unacked_frames++;
	pair->local->busy_ns = pair->busy_ns = tx->sent_ns = pair->local->now_ns;
	pair->local->stats.tx_bytes += bytes;
	tern_transport_count_sent(pair->channel->active, bytes);
	return frame;
}

static inline bool write_record(struct tern_pair *pair, struct tern_tx_item *item)
{
	size_t inline_len = item->limit <= TERN_INLINE_MAX && !item->withdrawn ? item->limit : 0;
	uint8_t *body;

	if (tern_unlikely(pair->tx.paused_until_ns ||
			  !(body = reserve(pair, item->head_len + inline_len))))
		return false;
	dequeue(&pair->tx, item);
	if (tern_unlikely(item->withdrawn))
		item->limit = 0;
	if (inline_len)
		tern_iov_read(body + item->head_len, item->iov, item->iov_count, 0, inline_len);
	memcpy(body, item->head, item->head_len);
	commit(pair, item,
	       (struct tern_ring_header){ .len = item->head_len + inline_len,
					  .kind = TERN_RING_RECORD,
					  .type = item->type |
						  (item->withdrawn ? TERN_FRAME_WITHDRAWN : 0) },
	       inline_len);
	item->first_sent_ns = pair->local->now_ns;
	if (item->sent < item->limit)
		enqueue(&pair->tx, item, false);
	return true;
}

static bool send_record(struct tern_pair *pair, struct tern_list *queue)
{
	return !tern_list_empty(queue) && write_record(pair, first_item(queue));
}

/* The unsent payload, up to the end of the piece of memory that it starts in. */
static struct iovec next_piece(const struct tern_tx_item *item)
{
	const struct iovec *iov = item->iov;
	uint64_t offset = item->sent;

	while (offset >= iov->iov_len)
		offset -= iov++->iov_len;
	return (struct iovec){ (char *)iov->iov_base + offset,
			       tern_min(iov->iov_len - offset, item->limit - item->sent) };
}

static bool has_core_to_spare(const struct tern_pair *pair)
{
	const struct tern_local *local = pair->local;

	return local->config.single_copy == TERN_SINGLE_COPY_AUTO &&
	       local->now_ns - local->occupied_ns > OCCUPIED_NS &&
	       __builtin_popcountll(local->blocks.free) + pair->tx.blocks == TERN_BLOCK_COUNT;
}

static bool wants_pull(struct tern_pair *pair, const struct tern_tx_item *item)
{
	return item->limit - item->sent >= PULL_MIN && item->single_copy &&
	       pair->local->config.single_copy != TERN_SINGLE_COPY_OFF &&
	       (tern_iov_len(item->iov, item->iov_count) < TWO_CORES_MIN ||
		!has_core_to_spare(pair)) &&
	       next_piece(item).iov_len >= PULL_MIN &&
	       atomic_load_explicit(&pair->tx.ring->can_pull, memory_order_relaxed);
}

/* Chooses how the item's next part goes, and sets its length. 0 if it must wait for an ack. */
static enum tern_ring_kind choose_kind(struct tern_pair *pair, const struct tern_tx_item *item,
				       bool is_long, uint32_t *len)
{
	uint64_t left = item->limit - item->sent;

	if (item->withdrawn) {
		*len = 0;
		return TERN_RING_WITHDRAWN;
	}
	if (wants_pull(pair, item)) {
		*len = tern_min(next_piece(item).iov_len, TERN_PULL_MAX);
		return is_long && pair->tx.pulls >= LONG_PULLS_MAX ? 0 : TERN_RING_PULL;
	}
	if (left > TERN_INLINE_MAX && pair->local->blocks.free) {
		*len = tern_min(left, TERN_BLOCK_SIZE);
		return pair->tx.blocks >= PAIR_BLOCKS_MAX ? 0 : TERN_RING_BLOCK;
	}
	/* Other peers may hold all the blocks for ever. Only our own are worth waiting for. */
	*len = tern_min(left, TERN_INLINE_PART_MAX);
	return left > TERN_INLINE_MAX && pair->tx.blocks ? 0 : TERN_RING_INLINE;
}

static bool send_part(struct tern_pair *pair, struct tern_list *queue)
{
	struct tern_pair_tx *tx = &pair->tx;
	struct tern_tx_item *item = first_item(queue);
	struct tern_ring_part part = { .offset = item->sent, .id = item->id };
	enum tern_ring_kind kind = choose_kind(pair, item, queue == &tx->long_bulk, &part.len);
	size_t len = sizeof(part) + (kind == TERN_RING_INLINE ? part.len : 0);
	uint64_t taken = item->withdrawn ? item->limit - item->sent : part.len;
	uint8_t *body = kind ? reserve(pair, len) : NULL;

	if (!body)
		return false;
	if (kind == TERN_RING_INLINE) {
		tern_iov_read(body + sizeof(part), item->iov, item->iov_count, item->sent,
			      part.len);
	} else if (kind == TERN_RING_BLOCK) {
		show(pair);
		part.place = tern_blocks_fill(&pair->local->blocks, item->iov, item->iov_count,
					      item->sent, part.len);
		tx->blocks++;
	} else if (kind == TERN_RING_PULL) {
		part.place = (uintptr_t)next_piece(item).iov_base;
		atomic_store_explicit(&tx->ring->lines[tx->tail.index].pull_state,
				      TERN_PULL_OFFERED, memory_order_relaxed);
		tx->pulls++;
	}
	memcpy(body, &part, sizeof(part));
	commit(pair, item, (struct tern_ring_header){ .len = len, .kind = kind }, taken)->block =
		part.place;
	tx->queued_bytes -= taken;
	if (item->sent == item->limit)
		tern_list_shift(queue);
	else if ((item->sent ^ part.offset) >> LONG_BULK_TURN_SHIFT)
		tern_list_append(queue, tern_list_shift(queue));
	/* The reader can copy the first part while we fill blocks. */
	if (kind == TERN_RING_BLOCK) {
		show(pair);
		if (tx->blocks == 1 && tx->queued_bytes)
			tern_writer_notify(pair);
	}
	return true;
}

/* A short payload goes before later records, except that single copies gather into a batch. */
static bool send_in_order(struct tern_pair *pair)
{
	struct tern_pair_tx *tx = &pair->tx;

	if (tern_list_empty(&tx->short_bulk)) {
		tx->overtakes = 0;
		return send_record(pair, &tx->records);
	}
	if (tx->overtakes < TERN_PULL_BATCH - 1 && wants_pull(pair, first_item(&tx->short_bulk)) &&
	    send_record(pair, &tx->records)) {
		tx->overtakes++;
		return true;
	}
	return send_part(pair, &tx->short_bulk);
}

/* The queues take turns, so none starves another. */
static bool take_turn(struct tern_pair *pair)
{
	struct tern_pair_tx *tx = &pair->tx;

	for (int tries = 0; tries < 3; tries++) {
		bool sent;

		if (tx->turn == 0)
			sent = send_record(pair, &tx->urgent);
		else if (tx->turn == 1)
			sent = send_in_order(pair);
		else
			sent = !tern_list_empty(&tx->long_bulk) && send_part(pair, &tx->long_bulk);
		tx->turn = (tx->turn + 1) % 3;
		if (sent)
			return true;
	}
	return false;
}

void tern_writer_notify(struct tern_pair *pair)
{
	struct tern_ring *ring = pair->tx.ring;

	pair->owes_notice = false;
	if (tern_likely(!tern_ring_needs_doorbell(ring)))
		return;
	/* A peer that has closed the ring answers the datagram with a reset. */
	if (tern_doorbell_ring(pair->doorbell, pair->doorbell_bit) ||
	    atomic_load_explicit(&ring->closed, memory_order_relaxed))
		tern_transport_nudge(pair->channel->active);
}

void tern_writer_send(struct tern_pair *pair)
{
	struct tern_pair_tx *tx = &pair->tx;

	tern_list_remove(&pair->pending);
	if (tern_unlikely(pair->state != TERN_PAIR_OPEN))
		return;
	if (!tern_list_empty(&tx->records))
		prefetch_batch(tx);
	while (tx->queued_bytes && take_turn(pair))
		;
	show(pair);
	if (pair->owes_notice)
		tern_writer_notify(pair);
}

void tern_writer_post(struct tern_pair *pair, struct tern_tx_item *item)
{
	if (tern_likely(item)) {
		item->urgent = false;
		start_waiting(pair);
		if (tern_unlikely(pair->state != TERN_PAIR_OPEN || pair->tx.queued_bytes ||
				  !write_record(pair, item)))
			enqueue(&pair->tx, item, false);
		else if (!pair->tx.queued_bytes)
			show(pair);
	}
	tern_writer_send(pair);
}

static inline void release(struct tern_pair *pair, const struct tern_unacked *frame)
{
	frame->item->unacked_frames--;
	if (frame->kind == TERN_RING_BLOCK) {
		tern_blocks_put(&pair->local->blocks, frame->block);
		pair->tx.blocks--;
	}
	pair->tx.pulls -= frame->kind == TERN_RING_PULL;
}

bool tern_writer_on_ack(struct tern_pair *pair, uint32_t position)
{
	struct tern_pair_tx *tx = &pair->tx;

	/* An ack in a frame can be older than the ring's count. */
	if ((int32_t)(position - tx->acked) <= 0)
		return false;
	if (tern_unlikely(position - tx->acked > tx->tail.position - tx->acked)) {
		tern_pair_break(pair);
		return false;
	}
	tx->acked = position;
	tx->refused = false;
	tx->stuck_ns = 0;
	pair->heard_ns = tx->checked_ns = pair->local->now_ns;
	while (tern_writer_in_flight(pair) &&
	       (int32_t)(position - unacked_at(pair, tx->oldest)->position) > 0) {
		const struct tern_unacked *frame = unacked_at(pair, tx->oldest++);

		release(pair, frame);
		if (tern_tx_item_settled(frame->item))
			pair->local->upcalls->settled(pair->channel->active, frame->item);
	}
	stop_waiting_if_done(pair);
	return true;
}

/* Puts what the newest frame carried back at the front of its queue. */
static void take_back(struct tern_pair *pair)
{
	const struct tern_unacked *frame = unacked_at(pair, --pair->tx.newest);
	struct tern_tx_item *item = frame->item;

	release(pair, frame);
	dequeue(&pair->tx, item);
	item->sent = frame->offset;
	if (frame->kind == TERN_RING_RECORD)
		item->first_sent_ns = TERN_NEVER;
	enqueue(&pair->tx, item, true);
}

/*
 * Takes back every frame from the refused one on. Payload that the reader waits for, and that may
 * give it room again, then passes the records that it cannot take.
 */
static void rewind_to_refused(struct tern_pair *pair, uint32_t why)
{
	struct tern_pair_tx *tx = &pair->tx;
	const struct tern_unacked *refused = unacked_at(pair, tx->oldest);

	if (!tern_writer_in_flight(pair) || refused->position != tx->acked ||
	    refused->kind != (why == TERN_REFUSED_PULL ? TERN_RING_PULL : TERN_RING_RECORD)) {
		tern_pair_break(pair);
		return;
	}
	while (tern_writer_in_flight(pair))
		take_back(pair);
	tx->shown = tx->tail = (struct tern_ring_cursor){ refused->position, refused->index };
	tern_ring_rewind(tx->ring, &tx->tail);
	tx->refused = why != TERN_REFUSED_PULL;
	if (tx->refused)
		pause_records(pair);
	else
		refused->item->single_copy = false;
}

bool tern_writer_read_acks(struct tern_pair *pair)
{
	uint32_t why = tern_ring_refusal(pair->tx.ring);
	bool advanced = tern_writer_on_ack(pair, tern_ring_consumed(pair->tx.ring));

	if (tern_unlikely(why) && pair->state == TERN_PAIR_OPEN)
		rewind_to_refused(pair, why);
	return advanced || why;
}

bool tern_writer_has_acks(struct tern_pair *pair)
{
	struct tern_ring *ring = pair->tx.ring;

	return tern_writer_in_flight(pair) &&
	       (tern_ring_refusal(ring) ||
		(int32_t)(tern_ring_consumed(ring) - pair->tx.acked) > 0);
}

static void hand_back(struct tern_pair *pair, struct tern_list *queue)
{
	while (!tern_list_empty(queue)) {
		struct tern_tx_item *item = first_item(queue);

		dequeue(&pair->tx, item);
		pair->local->network_ops->queue(pair->channel->active, item, item->urgent);
	}
}

void tern_writer_hand_back(struct tern_pair *pair)
{
	hand_back(pair, &pair->tx.urgent);
	hand_back(pair, &pair->tx.records);
	stop_waiting(pair);
}

void tern_writer_close(struct tern_pair *pair)
{
	struct tern_pair_tx *tx = &pair->tx;
	uint64_t lent = 0;

	if (pair->state == TERN_PAIR_OPEN)
		tern_writer_on_ack(pair, tern_ring_consumed(tx->ring));
	for (; tern_writer_in_flight(pair); tx->oldest++) {
		const struct tern_unacked *frame = unacked_at(pair, tx->oldest);

		if (frame->kind == TERN_RING_PULL)
			tern_pull_withdraw(pair, frame->index);
		else if (frame->kind == TERN_RING_BLOCK)
			lent |= UINT64_C(1) << frame->block;
	}
	stop_waiting(pair);
	tern_blocks_lend(&pair->local->blocks, lent, tx->ring, pair->pid);
	tx->ring = NULL;
}
