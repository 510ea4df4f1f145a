#include "local/rounds.h"

#include "local/reader.h"
#include "local/writer.h"

/* The rings of so many peers are polled, each until it has been quiet for this long. */
#define POLLED_MAX 16
#define POLLED_QUIET_NS (200 * TERN_US)

/*
 * Reading the ring's count takes its line from the peer, whose next ack then waits to get it back.
 * So where a reply is likely, whose frame has the ack too, the count is left alone for this long.
 */
#define REPLY_WAIT_NS (3 * TERN_US)
#define REPLY_WAIT_FRAMES 2

/*
 * Reading the network takes a system call. With no peer there, it is read only every IDLE_GAP_NS.
 * With some, it is read in every round, except while all the recent traffic is local.
 */
#define NETWORK_IDLE_GAP_NS (40 * TERN_US)
#define NETWORK_GAP_NS (10 * TERN_US)
#define NETWORK_RECENT_NS TERN_MS
#define LOCAL_RECENT_NS (20 * TERN_US)

/* Between two progress calls, so many small posts to a peer leave at once, and the rest in batches.
 */
#define LONE_POSTS 2
#define BATCH_POSTS 16

#define PAIR_OF(node, field) tern_container_of(node, struct tern_pair, field)

static inline void start_polling(struct tern_pair *pair)
{
	struct tern_local *local = pair->local;

	/* Whoever sleeps on our behalf relies on the doorbell. */
	if (tern_likely(pair->rx.polled) || local->polled_count == POLLED_MAX || local->armed ||
	    pair->state != TERN_PAIR_OPEN)
		return;
	pair->rx.polled = true;
	local->polled_count++;
	tern_ring_start_polling(pair->rx.ring);
	tern_pair_watch(pair);
}

void tern_rounds_stop_polling(struct tern_pair *pair)
{
	if (!pair->rx.polled)
		return;
	pair->rx.polled = false;
	pair->local->polled_count--;
	tern_ring_stop_polling(pair->rx.ring);
}

/* Leaves the pair to the doorbell, unless something came meanwhile. */
static void unwatch(struct tern_pair *pair)
{
	tern_rounds_stop_polling(pair);
	if (pair->state == TERN_PAIR_OPEN && !tern_reader_has_frame(pair) &&
	    !tern_writer_has_acks(pair))
		tern_list_remove(&pair->watched);
}

static inline bool awaits_reply(const struct tern_pair *pair)
{
	const struct tern_pair_tx *tx = &pair->tx;

	return tx->expects_reply && pair->rx.polled &&
	       tx->newest - tx->oldest <= REPLY_WAIT_FRAMES &&
	       pair->local->now_ns - tx->sent_ns < REPLY_WAIT_NS;
}

/* True if a frame or an ack came. It may free the pair. */
static inline bool serve(struct tern_pair *pair)
{
	struct tern_local *local = pair->local;
	bool arrived = tern_reader_has_frame(pair);

	if (arrived || tern_unlikely(pair->state != TERN_PAIR_OPEN)) {
		if (tern_unlikely(!tern_channel_activate(local->network, pair->channel)))
			return false;
		if (tern_unlikely(pair->state != TERN_PAIR_OPEN)) {
			tern_transport_fail(pair->channel->active, TERN_CAUSE_SHARED_MEMORY);
			return true;
		}
		if (local->now_ns - pair->tx.sent_ns < REPLY_WAIT_NS)
			pair->tx.expects_reply = true;
		tern_reader_receive(pair);
	}
	if (tern_writer_in_flight(pair) && (arrived || !awaits_reply(pair)) &&
	    tern_likely(pair->state == TERN_PAIR_OPEN) && tern_writer_read_acks(pair)) {
		pair->tx.expects_reply &= arrived;
		arrived = true;
	}
	if (arrived) {
		local->busy_ns = pair->busy_ns = local->now_ns;
		start_polling(pair);
		tern_writer_send(pair);
		if (tern_unlikely(local->closing))
			tern_transport_check_soon(pair->channel->active);
	} else if (!pair->rx.polled || local->now_ns - pair->busy_ns > POLLED_QUIET_NS) {
		unwatch(pair);
	}
	return arrived;
}

static inline void answer_doorbell(struct tern_local *local)
{
	for (uint32_t word = 0; word < local->doorbell_words; word++) {
		if (tern_likely(!tern_doorbell_is_rung(local->doorbell, word)))
			continue;
		for (uint64_t bits = tern_doorbell_answer(local->doorbell, word); bits;
		     bits &= bits - 1) {
			struct tern_pair *pair = local->by_bit[64 * word + __builtin_ctzll(bits)];

			if (pair && pair->state == TERN_PAIR_OPEN)
				tern_pair_watch(pair);
		}
	}
}

static void resume_paused(struct tern_local *local)
{
	while (!tern_list_empty(&local->paused) &&
	       PAIR_OF(local->paused.next, paused)->tx.paused_until_ns <= local->now_ns)
		tern_writer_resume(PAIR_OF(local->paused.next, paused));
}

static inline void send_pending(struct tern_local *local)
{
	while (!tern_list_empty(&local->pending)) {
		struct tern_pair *pair = PAIR_OF(local->pending.next, pending);

		tern_writer_send(pair);
		start_polling(pair);
	}
}

static inline bool network_is_due(const struct tern_local *local, bool arrived)
{
	uint64_t now_ns = local->now_ns, gap_ns = now_ns - local->network_round_ns;

	if (gap_ns >= NETWORK_IDLE_GAP_NS)
		return true;
	if (tern_transport_peer_count(local->transport) == local->open_count)
		return false;
	return gap_ns >= NETWORK_GAP_NS ||
	       (!arrived && (now_ns - local->busy_ns > LOCAL_RECENT_NS ||
			     now_ns - local->network_busy_ns < NETWORK_RECENT_NS));
}

static bool read_network(struct tern_local *local)
{
	bool arrived = tern_transport_progress(local->transport);

	local->now_ns = local->set.round_ns = local->network->round_ns;
	/* There may be more, so the next round looks again. */
	local->network_round_ns = arrived ? 0 : local->now_ns;
	if (arrived)
		local->network_busy_ns = local->now_ns;
	return arrived;
}

static inline bool read_rings(struct tern_local *local)
{
	bool arrived = false;

	if (tern_unlikely(local->armed)) {
		local->armed = false;
		local->occupied_ns = local->now_ns;
		/* Its datagram would end the next sleep at once. */
		if (tern_doorbell_wake(local->doorbell))
			local->network_round_ns = 0;
	}
	answer_doorbell(local);
	tern_list_for_each(node, &local->watched)
		arrived |= serve(PAIR_OF(node, watched));
	if (tern_unlikely(!tern_list_empty(&local->paused)))
		resume_paused(local);
	return arrived;
}

static inline bool run_round(struct tern_local *local)
{
	bool arrived = false;

	if (local->open_count) {
		local->set.round_ns = tern_local_clock(local);
		arrived = read_rings(local);
	}
	if (!local->open_count || network_is_due(local, arrived)) {
		arrived |= read_network(local);
		if (tern_unlikely(local->blocks.loans))
			tern_blocks_recall(&local->blocks, local->now_ns);
	} else {
		tern_transport_flush(local->transport);
	}
	send_pending(local);
	local->set.wants_polling = !tern_list_empty(&local->watched);
	return arrived;
}

bool tern_rounds_progress(struct tern_local *local)
{
	local->epoch++;
	return run_round(local);
}

void tern_rounds_after_network(struct tern_local *local)
{
	local->set.round_ns = local->network->round_ns;
	if (!local->open_count)
		return;
	tern_local_clock(local);
	read_rings(local);
	send_pending(local);
}

void tern_rounds_flush(struct tern_local *local)
{
	local->epoch++;
	if (!tern_list_empty(&local->pending))
		tern_local_refresh_clock(local);
	send_pending(local);
	tern_transport_flush(local->transport);
}

bool tern_rounds_arm(struct tern_local *local)
{
	if (!local->open_count)
		return true;
	tern_list_for_each(node, &local->watched)
		unwatch(PAIR_OF(node, watched));
	local->set.wants_polling = !tern_list_empty(&local->watched);
	if (local->set.wants_polling)
		return false;
	local->armed = true;
	tern_doorbell_sleep(local->doorbell);
	for (uint32_t word = 0; word < local->doorbell_words; word++)
		if (tern_doorbell_is_rung(local->doorbell, word))
			return false;
	return true;
}

uint64_t tern_rounds_due_ns(const struct tern_local *local)
{
	uint64_t due_ns = local->network->ops->due_ns(local->network);

	if (!tern_list_empty(&local->pending))
		return 0;
	if (!tern_list_empty(&local->paused))
		return tern_min(due_ns, PAIR_OF(local->paused.next, paused)->tx.paused_until_ns);
	return due_ns;
}

struct tern_shortcut_news tern_rounds_check(struct tern_pair *pair, uint64_t now_ns)
{
	uint64_t timeout_ns = pair->local->config.peer_timeout_ns;
	struct tern_shortcut_news news = { .heard_ns = pair->heard_ns,
					   .asked_ns = pair->tx.asked_ns };
	struct tern_pair_tx *tx = &pair->tx;

	/* Any local peer can erase the doorbell's bits, so a wait must not depend on them. */
	if (pair->state == TERN_PAIR_OPEN)
		tern_pair_watch(pair);
	/* A long gap between checks means that we were stopped ourselves. */
	if (tx->waiting && pair->state == TERN_PAIR_OPEN)
		tx->stuck_ns += tern_min(tern_excess(now_ns, tx->checked_ns), timeout_ns / 4);
	tx->checked_ns = now_ns;
	/* A silent peer times out sooner. This one answers pings, but takes nothing. */
	if (timeout_ns && tx->waiting && tx->stuck_ns > timeout_ns + timeout_ns / 2)
		news.failure = tx->refused ? TERN_CAUSE_PEER_OUT_OF_ROOM : TERN_CAUSE_SHARED_MEMORY;
	return news;
}

static void queue(struct tern_active_channel *channel, struct tern_tx_item *item, bool urgent)
{
	tern_writer_queue(channel->carrier, item, urgent);
}

static void unqueue(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	tern_writer_unqueue(channel->carrier, item);
}

static void grant(struct tern_active_channel *channel, struct tern_tx_item *item, uint64_t limit)
{
	tern_writer_grant(channel->carrier, item, limit);
}

static void withdraw(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	tern_writer_withdraw(channel->carrier, item);
}

/*
 * Alone, each small post would wait to get its line back from the reader. In a batch, all wait
 * once. Likewise a reader that is busy with single copies then makes one system call for many.
 */
static inline bool should_hold(struct tern_pair *pair, const struct tern_tx_item *item,
			       bool more_follows)
{
	struct tern_pair_tx *tx = &pair->tx;

	if (tx->epoch != pair->local->epoch) {
		tx->epoch = pair->local->epoch;
		tx->posts = 0;
	}
	return (++tx->posts > LONE_POSTS || more_follows) && tx->posts % BATCH_POSTS && item &&
	       (item->limit <= TERN_INLINE_MAX || (tx->pulls && item->single_copy));
}

static void post(struct tern_active_channel *channel, struct tern_tx_item *item, bool more_follows)
{
	struct tern_pair *pair = channel->carrier;

	if (should_hold(pair, item, more_follows)) {
		tern_writer_queue(pair, item, false);
		return;
	}
	/* No ring is polled while the thread sleeps, so the last round is recent. */
	if (!pair->rx.polled || !pair->local->config.has_thread)
		tern_local_refresh_clock(pair->local);
	tern_writer_post(pair, item);
	start_polling(pair);
	/* An application that only posts would never see the ring empty, or the setup end. */
	if (tern_unlikely(pair->tx.queued_bytes) && pair->tx.posts % BATCH_POSTS == 0)
		run_round(pair->local);
}

static void check_alive(struct tern_active_channel *channel)
{
	const struct tern_pair *pair = channel->carrier;

	pair->local->network_ops->check_alive(channel);
}

static uint64_t queued_bytes(const struct tern_active_channel *channel)
{
	const struct tern_pair *pair = channel->carrier;

	return pair->tx.queued_bytes;
}

const struct tern_channel_ops tern_rounds_channel_ops = {
	.queue = queue,
	.unqueue = unqueue,
	.grant = grant,
	.withdraw = withdraw,
	.post = post,
	.check_alive = check_alive,
	.queued_bytes = queued_bytes,
};
