#include "local/setup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "local/pull.h"
#include "local/reader.h"
#include "local/rounds.h"
#include "local/segment.h"
#include "local/writer.h"
#include "util/bytes.h"

/* Each pair takes four of a process's mappings, of which Linux allows 65,530. */
#define PROCESS_RINGS_MAX 4096

static atomic_uint process_rings;

static struct tern_local *local_of(struct tern_shortcut *shortcut)
{
	return tern_container_of(shortcut, struct tern_local, shortcut);
}

static bool open_endpoint_memory(struct tern_local *local)
{
	if (!local->by_bit)
		local->by_bit = calloc(TERN_DOORBELL_BITS, sizeof(struct tern_pair *));
	if (!local->doorbell)
		local->doorbell =
			tern_segment_create(sizeof(*local->doorbell), true, &local->doorbell_name);
	return local->by_bit && local->doorbell &&
	       (local->blocks.memory || tern_blocks_open(&local->blocks));
}

void tern_setup_fini(struct tern_local *local)
{
	TERN_ASSERT(!local->ring_count && !local->open_count && !local->polled_count);
	if (local->doorbell)
		tern_segment_close(&local->doorbell_name);
	tern_segment_unmap(local->doorbell, sizeof(*local->doorbell));
	tern_blocks_close(&local->blocks);
	free(local->by_bit);
	free(local->by_slot);
}

static bool make_ring(struct tern_pair *pair)
{
	struct tern_local *local = pair->local;
	struct tern_ring *ring;

	if (local->ring_count == TERN_DOORBELL_BITS ||
	    atomic_load(&process_rings) >= PROCESS_RINGS_MAX || !open_endpoint_memory(local) ||
	    !(ring = tern_segment_create(sizeof(*ring), true, &pair->setup.ring)))
		return false;
	while (local->by_bit[pair->bit])
		pair->bit++;
	local->by_bit[pair->bit] = pair;
	local->doorbell_words = tern_max(local->doorbell_words, pair->bit / 64 + 1);
	local->ring_count++;
	atomic_fetch_add(&process_rings, 1);
	pair->token = local->config.random(local->config.context) | 1;
	pair->tx.ring = ring;
	ring->label = (struct tern_ring_label){
		.layout = TERN_RING_LAYOUT,
		.writer_id = pair->setup.local_id,
		.reader_id = pair->setup.remote_id,
		.place = local->place,
		.doorbell = local->doorbell_name,
		.blocks = local->blocks.name,
		.doorbell_bit = pair->bit,
		.token = pair->token,
		.token_address = (uintptr_t)&pair->token,
	};
	tern_ring_consume(ring, TERN_RING_FIRST_POSITION);
	return true;
}

/*
 * Maps what an offer names. The offer is only a hint. The label is the proof: only our own user can
 * have written it, and it has this connection's ids, which the job key has signed.
 */
static bool map_peer(struct tern_pair *pair, const struct tern_segment_name *name)
{
	struct tern_ring *ring = tern_segment_open(pair->pid, name, sizeof(*ring), true);
	struct tern_ring_label label;

	if (!ring)
		return false;
	label = ring->label;
	atomic_signal_fence(memory_order_seq_cst);
	if (label.layout != TERN_RING_LAYOUT || label.place != pair->local->place ||
	    label.writer_id != pair->setup.remote_id || label.reader_id != pair->setup.local_id ||
	    label.doorbell_bit >= TERN_DOORBELL_BITS) {
		tern_segment_unmap(ring, sizeof(*ring));
		return false;
	}
	pair->rx = (struct tern_pair_rx){
		.ring = ring,
		.head.position = TERN_RING_FIRST_POSITION,
		.blocks = tern_segment_open(pair->pid, &label.blocks, TERN_BLOCKS_BYTES, false),
		.token = label.token,
		.token_address = label.token_address,
	};
	pair->doorbell =
		tern_segment_open(pair->pid, &label.doorbell, sizeof(*pair->doorbell), true);
	pair->doorbell_bit = label.doorbell_bit;
	tern_pull_probe(pair);
	return pair->rx.blocks && pair->doorbell;
}

/* Gives up all that the pair shares. */
static void stop_sharing(struct tern_pair *pair)
{
	struct tern_local *local = pair->local;

	if (pair->rx.ring) {
		atomic_store(&pair->rx.ring->closed, true);
		tern_rounds_stop_polling(pair);
	}
	if (pair->tx.ring) {
		tern_writer_close(pair);
		local->by_bit[pair->bit] = NULL;
		local->ring_count--;
		atomic_fetch_sub(&process_rings, 1);
	}
	explicit_bzero(&pair->token, sizeof(pair->token));
	tern_segment_close(&pair->setup.ring);
	tern_segment_unmap(pair->rx.ring, sizeof(*pair->rx.ring));
	tern_segment_unmap(pair->rx.blocks, TERN_BLOCKS_BYTES);
	tern_segment_unmap(pair->doorbell, sizeof(*pair->doorbell));
	pair->rx = (struct tern_pair_rx){ 0 };
	pair->doorbell = NULL;
	tern_list_remove(&pair->watched);
	tern_list_remove(&pair->pending);
	tern_list_remove(&pair->paused);
}

static void decline(struct tern_pair *pair)
{
	tern_writer_hand_back(pair);
	pair->state = TERN_PAIR_DECLINED;
	stop_sharing(pair);
	pair->channel->active->ops = pair->local->network_ops;
}

static void free_pair(struct tern_pair *pair)
{
	pair->local->by_slot[pair->slot] = NULL;
	free(pair);
}

static bool grow_slots(struct tern_local *local, uint32_t slot)
{
	uint32_t count = 2 * slot + 1;
	struct tern_pair **by_slot = realloc(local->by_slot, count * sizeof(struct tern_pair *));

	if (!by_slot)
		return false;
	while (local->slot_count < count)
		by_slot[local->slot_count++] = NULL;
	local->by_slot = by_slot;
	return true;
}

/* A pair that has declined. NULL without memory. */
static struct tern_pair *new_pair(struct tern_local *local, struct tern_channel *channel)
{
	struct tern_pair *pair;

	if ((channel->slot >= local->slot_count && !grow_slots(local, channel->slot)) ||
	    !(pair = calloc(1, sizeof(*pair))))
		return NULL;
	pair->local = local;
	pair->channel = channel;
	pair->slot = channel->slot;
	pair->state = TERN_PAIR_DECLINED;
	pair->setup.ring.fd = -1;
	tern_list_init(&pair->watched);
	tern_list_init(&pair->pending);
	tern_list_init(&pair->paused);
	tern_writer_init(pair);
	local->network_ops = channel->active->ops;
	return local->by_slot[channel->slot] = pair;
}

static void send_record(struct tern_pair *pair, struct tern_tx_item *item, const uint8_t *head,
			size_t len)
{
	*item = (struct tern_tx_item){ .head = head,
				       .head_len = len,
				       .type = TERN_SHORTCUT_RECORD };
	tern_tx_item_init(item);
	pair->local->network_ops->queue(pair->channel->active, item, true);
}

/* An offer with no process id says that we have no ring. */
static void send_offer(struct tern_pair *pair)
{
	struct tern_pair_setup *setup = &pair->setup;
	uint8_t *at = setup->offer_head;

	if (pair->state == TERN_PAIR_SETUP) {
		tern_put(&at, getpid(), 4);
		tern_put(&at, setup->ring.fd, 4);
		tern_put(&at, setup->ring.inode, 8);
	}
	send_record(pair, &setup->offer, setup->offer_head, sizeof(setup->offer_head));
}

static void take_over(struct tern_pair *pair)
{
	pair->channel->active->ops = &tern_rounds_channel_ops;
	pair->channel->active->carrier = pair;
}

static void on_connected(struct tern_shortcut *shortcut, struct tern_channel *channel,
			 uint64_t local_id, uint64_t remote_id)
{
	struct tern_pair *pair = new_pair(local_of(shortcut), channel);
	struct tern_tx_item *item;

	if (!pair)
		return;
	pair->setup.local_id = local_id;
	pair->setup.remote_id = remote_id;
	if (make_ring(pair)) {
		pair->state = TERN_PAIR_SETUP;
		take_over(pair);
		while ((item = tern_transport_take_queued(channel->active)))
			tern_writer_queue(pair, item, item->urgent);
	}
	send_offer(pair);
}

static void on_activated(struct tern_shortcut *shortcut, struct tern_channel *channel)
{
	struct tern_pair *pair = tern_pair_at(local_of(shortcut), channel->slot);

	if (pair && pair->state != TERN_PAIR_DECLINED)
		take_over(pair);
}

static void on_offer(struct tern_pair *pair, const uint8_t *at)
{
	struct tern_pair_setup *setup = &pair->setup;
	struct tern_segment_name name;

	setup->got_offer = true;
	pair->pid = (pid_t)tern_get(&at, 4);
	name.fd = (int32_t)tern_get(&at, 4);
	name.inode = tern_get(&at, 8);
	if (pair->state == TERN_PAIR_SETUP && (pair->pid <= 0 || !map_peer(pair, &name)))
		decline(pair);
	setup->answer_head[0] = pair->state == TERN_PAIR_SETUP;
	send_record(pair, &setup->answer, setup->answer_head, sizeof(setup->answer_head));
}

static void on_answer(struct tern_pair *pair, bool yes)
{
	pair->setup.got_answer = true;
	if (pair->state != TERN_PAIR_SETUP)
		return;
	if (!yes) {
		decline(pair);
		return;
	}
	tern_segment_close(&pair->setup.ring);
	pair->state = TERN_PAIR_OPEN;
	pair->local->open_count++;
	tern_transport_note_shortcut(pair->channel->active);
	/* The peer may have written already. */
	tern_pair_watch(pair);
	tern_pair_mark_pending(pair);
}

static void free_if_over(struct tern_pair *pair)
{
	const struct tern_pair_setup *setup = &pair->setup;

	if (pair->state == TERN_PAIR_DECLINED && setup->got_answer &&
	    tern_tx_item_settled(&setup->offer) && tern_tx_item_settled(&setup->answer))
		free_pair(pair);
}

static enum tern_verdict on_record(struct tern_shortcut *shortcut, struct tern_channel *channel,
				   const struct tern_frame *frame)
{
	struct tern_local *local = local_of(shortcut);
	struct tern_pair *pair = tern_pair_at(local, channel->slot);
	bool is_offer = frame->len >= TERN_OFFER_SIZE;

	/* There was no memory when the connection was made, and the peer waits for our answer. */
	if (!pair && is_offer) {
		if (!(pair = new_pair(local, channel)))
			return TERN_LATER;
		send_offer(pair);
	}
	if (!pair || !frame->len || pair->setup.got_answer || pair->setup.got_offer == is_offer)
		return TERN_REJECTED;
	if (is_offer)
		on_offer(pair, frame->body);
	else
		on_answer(pair, frame->body[0]);
	free_if_over(pair);
	return TERN_TAKEN;
}

static void on_settled(struct tern_shortcut *shortcut, struct tern_channel *channel)
{
	free_if_over(tern_pair_at(local_of(shortcut), channel->slot));
}

static struct tern_shortcut_news on_check(struct tern_shortcut *shortcut,
					  struct tern_channel *channel, uint64_t now_ns)
{
	struct tern_pair *pair = tern_pair_at(local_of(shortcut), channel->slot);

	return pair && pair->state != TERN_PAIR_DECLINED ? tern_rounds_check(pair, now_ns)
							 : (struct tern_shortcut_news){ 0 };
}

static void end_pair(struct tern_pair *pair)
{
	pair->local->open_count -= pair->state == TERN_PAIR_OPEN || pair->state == TERN_PAIR_BROKEN;
	stop_sharing(pair);
	free_pair(pair);
}

static void on_ending(struct tern_shortcut *shortcut, struct tern_channel *channel)
{
	struct tern_local *local = local_of(shortcut);
	struct tern_pair *pair = tern_pair_at(local, channel->slot);

	if (!pair)
		return;
	tern_reader_drain(pair);
	end_pair(pair);
	channel->active->ops = local->network_ops;
	channel->active->next_write = NULL;
}

static void on_round_in_post(struct tern_shortcut *shortcut)
{
	tern_rounds_after_network(local_of(shortcut));
}

void tern_setup_drop_idle(struct tern_local *local)
{
	for (uint32_t slot = 0; slot < local->slot_count; slot++)
		if (local->by_slot[slot])
			end_pair(local->by_slot[slot]);
}

const struct tern_shortcut_ops tern_setup_shortcut_ops = {
	.connected = on_connected,
	.activated = on_activated,
	.record = on_record,
	.settled = on_settled,
	.check = on_check,
	.ending = on_ending,
	.round_in_post = on_round_in_post,
};
