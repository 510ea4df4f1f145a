/* The writer can change the ring at any time, so all that steers us is copied out before use. */
#include "local/reader.h"

#include <string.h>

#include "local/pull.h"
#include "local/writer.h"
#include "util/iov.h"

#define BATCH_FRAMES 64
#define BATCH_BYTES (UINT64_C(64) << 10)

#define RECORD_MAX (TERN_RECORD_HEAD_MAX + TERN_INLINE_MAX)
#define OFFSET_LIMIT (UINT64_C(1) << 48)

/* Keeps the compiler from reading the original in place of the copy. */
static inline void copy_out(void *to, const void *from, size_t len)
{
	memcpy(to, from, len);
	atomic_signal_fence(memory_order_seq_cst);
}

/* Each of these returns false if the frame stays in the ring. */
static bool refuse(struct tern_pair *pair, enum tern_ring_refusal why)
{
	tern_ring_consume(pair->rx.ring, pair->rx.head.position);
	tern_ring_refuse(pair->rx.ring, why);
	pair->rx.refusing = true;
	return false;
}

static bool reject(struct tern_pair *pair)
{
	tern_pair_break(pair);
	return false;
}

static inline bool take_record(struct tern_pair *pair, const struct tern_ring_header *header,
			       const uint8_t *body)
{
	const size_t first_len = sizeof(pair->rx.ring->lines->body);
	uint8_t copy[RECORD_MAX];
	struct tern_frame frame = { header->type, header->len, copy };
	enum tern_verdict verdict;

	if (tern_unlikely(header->len > RECORD_MAX))
		return reject(pair);
	copy_out(copy, body, first_len);
	if (header->len > first_len)
		copy_out(copy + first_len, body + first_len, header->len - first_len);
	verdict = pair->local->upcalls->record(pair->channel->active, &frame);
	if (tern_likely(verdict == TERN_TAKEN))
		return true;
	/* Skipping it would leave its sender waiting for an answer. */
	return verdict == TERN_LATER ? refuse(pair, TERN_REFUSED_RECORD) : reject(pair);
}

/* False if the part's numbers are out of range. */
static bool read_part(const uint8_t *body, struct tern_bulk *bulk, uint64_t *place)
{
	struct tern_ring_part part;

	copy_out(&part, body, sizeof(part));
	*bulk = (struct tern_bulk){ .id = part.id, .offset = part.offset, .len = part.len };
	*place = part.place;
	return part.offset < OFFSET_LIMIT;
}

static bool hand_up(struct tern_pair *pair, const struct tern_bulk *bulk)
{
	/* Its record came before it, so a transfer that is unknown has ended. */
	return pair->local->upcalls->bulk(pair->channel->active, bulk) != TERN_REJECTED ||
	       reject(pair);
}

static inline void count_frame(struct tern_pair *pair, uint64_t bytes)
{
	pair->local->stats.rx_bytes += bytes;
	tern_transport_count_received(pair->channel->active, bytes);
}

/* Collects the valid frames of kind TERN_RING_PULL from the head on. */
static void gather_pulls(struct tern_pair *pair, struct tern_pull_batch *batch)
{
	struct tern_ring *ring = pair->rx.ring;
	struct tern_ring_cursor at = pair->rx.head;
	uint64_t bytes = 0;

	batch->count = batch->piece_count = 0;
	do {
		struct tern_pull *frame = &batch->frames[batch->count];
		struct iovec *pieces = batch->pieces + batch->piece_count;
		size_t count;

		if (!read_part(tern_ring_body(ring, at.index), &frame->bulk, &frame->address) ||
		    (bytes += frame->bulk.len) > TERN_PULL_MAX)
			return;
		count = pair->local->upcalls->locate(pair->channel->active, &frame->bulk, pieces);
		frame->index = at.index;
		frame->len = tern_iov_len(pieces, count);
		batch->piece_count += count;
		batch->count++;
		tern_ring_advance(&at, 1);
	} while (batch->count < TERN_PULL_BATCH && batch->piece_count < TERN_PULL_BATCH &&
		 tern_ring_has_frame(ring, &at) &&
		 ring->lines[at.index].header.kind == TERN_RING_PULL);
}

/* Copies straight to where the payload goes, so that the upcall has only to count it. */
static __attribute__((noinline)) bool take_pulls(struct tern_pair *pair)
{
	struct tern_pull_batch batch;
	uint32_t count;

	gather_pulls(pair, &batch);
	if (!batch.count)
		return reject(pair);
	count = tern_pull(pair, &batch);
	for (const struct tern_pull *frame = batch.frames; frame < batch.frames + count; frame++) {
		if (!hand_up(pair, &frame->bulk))
			return false;
		tern_ring_advance(&pair->rx.head, 1);
		count_frame(pair,
			    TERN_RING_HEAD_SIZE + sizeof(struct tern_ring_part) + frame->bulk.len);
	}
	return count || refuse(pair, TERN_REFUSED_PULL);
}

static bool take_part(struct tern_pair *pair, const struct tern_ring_header *header,
		      const uint8_t *body, uint64_t *bytes)
{
	uint64_t block, inline_len = header->len - sizeof(struct tern_ring_part);
	struct tern_bulk bulk;

	if (!read_part(body, &bulk, &block))
		return reject(pair);
	if (header->kind == TERN_RING_INLINE && bulk.len == inline_len) {
		bulk.data = body + sizeof(struct tern_ring_part);
	} else if (header->kind == TERN_RING_BLOCK && !inline_len && block < TERN_BLOCK_COUNT &&
		   bulk.len <= TERN_BLOCK_SIZE) {
		bulk.data = pair->rx.blocks + block * TERN_BLOCK_SIZE;
		*bytes += bulk.len;
	} else if (header->kind == TERN_RING_WITHDRAWN && !inline_len && !bulk.len) {
		bulk.withdrawn = true;
	} else {
		return reject(pair);
	}
	return hand_up(pair, &bulk);
}

static inline bool take_frame(struct tern_pair *pair)
{
	struct tern_pair_rx *rx = &pair->rx;
	const uint8_t *body = tern_ring_body(rx->ring, rx->head.index);
	uint32_t lines, to_end = TERN_RING_LINES - rx->head.index;
	struct tern_ring_header header;
	uint64_t bytes;

	copy_out(&header, &rx->ring->lines[rx->head.index].header, sizeof(header));
	lines = header.kind == TERN_RING_PADDING ? to_end : tern_ring_lines_for(header.len);
	if (tern_unlikely(lines > to_end))
		return reject(pair);
	bytes = TERN_RING_HEAD_SIZE + header.len;
	__builtin_prefetch(&rx->ring->lines[lines < to_end ? rx->head.index + lines : 0]);
	if (header.ack != pair->tx.acked)
		tern_writer_on_ack(pair, header.ack);
	if (tern_unlikely(pair->state != TERN_PAIR_OPEN))
		return false;
	if (header.kind == TERN_RING_PULL)
		return take_pulls(pair);
	if (tern_likely(header.kind != TERN_RING_PADDING)) {
		if (tern_likely(header.kind == TERN_RING_RECORD)
			    ? !take_record(pair, &header, body)
			    : !take_part(pair, &header, body, &bytes))
			return false;
		count_frame(pair, bytes);
	}
	tern_ring_advance(&rx->head, lines);
	return true;
}

void tern_reader_receive(struct tern_pair *pair)
{
	struct tern_local *local = pair->local;
	struct tern_pair_rx *rx = &pair->rx;
	uint64_t start_bytes = local->stats.rx_bytes;

	pair->heard_ns = local->now_ns;
	for (int count = 1; take_frame(pair); count++) {
		/* Answers, such as a grant, leave before the long copies that may follow. */
		if (count == BATCH_FRAMES || local->stats.rx_bytes - start_bytes >= BATCH_BYTES ||
		    !tern_ring_has_frame(rx->ring, &rx->head) || !tern_list_empty(&pair->tx.urgent))
			break;
		__builtin_prefetch(&rx->ring->lines[(rx->head.index + 4) % TERN_RING_LINES]);
	}
	if (local->stats.rx_bytes - start_bytes >= TERN_BLOCK_SIZE &&
	    (pair->tx.blocks || pair->tx.pulls))
		local->occupied_ns = local->now_ns;
	if (!rx->refusing)
		tern_ring_consume(rx->ring, rx->head.position);
	pair->owes_notice = true;
}

void tern_reader_drain(struct tern_pair *pair)
{
	for (int count = 0; count < TERN_RING_LINES; count++)
		if (pair->state == TERN_PAIR_OPEN && tern_reader_has_frame(pair))
			tern_reader_receive(pair);
}
