#include "ops/tx_op.h"

#include "ops/credit.h"
#include "ops/peer.h"

/* Sent with a large message's envelope, to fill the wait for its grant: one GSO batch. */
#define FIRST_PART_BYTES (60 << 10)

/* The same for a peer whose receives are posted in time, where it need not be stored. */
#define POSTED_FIRST_PART_BYTES (256 << 10)

static struct tern_tx_op *tx_op_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_tx_op, link);
}

static enum tern_record_kind kind_of(const struct tern_tx_op *tx_op)
{
	return tern_record_kind(tx_op->item.type);
}

/* The application did not post these, so their failures and those of its fences stay apart. */
static bool is_collective(const struct tern_tx_op *tx_op)
{
	return tern_record_is_collective(tx_op->item.type);
}

static void stop_awaiting(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	if (!tx_op->awaits_answer)
		return;
	tx_op->awaits_answer = false;
	TERN_ASSERT(active->ungranted_count || kind_of(tx_op) != TERN_REC_LONG);
	active->ungranted_count -= kind_of(tx_op) == TERN_REC_LONG;
	tern_rx_sink_unregister(&tx_op->sink);
}

/* entry is the operation's own completion, or a copy of it. */
static TERN_HOT_INLINE void deliver_completion(struct tern_engine *engine, struct tern_tx_op *tx_op,
					       struct tern_completion *entry)
{
	if (entry->context)
		tern_contexts_remove(&engine->tx_op_contexts, &tx_op->by_context);
	if (!engine->closing)
		tern_counter_count(tx_op->counter, entry->err);
	tern_completion_report(engine->config.tx_queue, tx_op->observer, entry, tx_op->wants_entry);
}

/* Completes and frees one operation, without failing those fenced behind it. */
static TERN_HOT_INLINE void finish_one(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	TERN_ASSERT(active->tx_op_count && !tx_op->awaits_answer);
	tern_list_remove(&tx_op->link);
	active->tx_op_count--;
	tern_channel_stop_expecting(tern_active_peer_channel(active));
	if (tern_unlikely(tx_op->long_head)) {
		free(tx_op->long_head);
		tx_op->long_head = NULL;
	}
	if (tern_unlikely(tx_op->completed_early))
		tern_completion_free(&tx_op->completion);
	else
		deliver_completion(active->engine, tx_op, &tx_op->completion);
}

static void fail_with(struct tern_tx_op *tx_op, const struct tern_cause *cause)
{
	if (!tx_op->completion.err)
		tern_completion_set_cause(&tx_op->completion, cause);
}

/*
 * An operation with this fences_before has failed: fails every waiting operation behind a later
 * fence. If one of those arrived, the peer would conclude that the failed one had taken effect.
 * Only those of its own transmit context can mean that.
 */
static void fail_fenced(struct tern_active_peer *active, uint32_t fences_before,
			uint16_t tx_closings)
{
	struct tern_cause cause = tern_peer_cause(active->engine, active->peer, TERN_CAUSE_FENCED);
	struct tern_list *last_kept = active->waiting.prev;

	while (last_kept != &active->waiting &&
	       (int32_t)(tx_op_of(last_kept)->fences_before - fences_before) > 0)
		last_kept = last_kept->prev;
	for (struct tern_list *link = last_kept->next, *next; link != &active->waiting;
	     link = next) {
		next = link->next;
		if (is_collective(tx_op_of(link)) || tx_op_of(link)->tx_closings != tx_closings)
			continue;
		fail_with(tx_op_of(link), &cause);
		finish_one(active, tx_op_of(link));
	}
}

/* Completes an operation. If it failed, so do the waiting operations fenced behind it. */
static TERN_HOT_INLINE void finish(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	bool failed = tx_op->completion.err && !tx_op->completed_early && !is_collective(tx_op);
	uint32_t fences_before = tx_op->fences_before;
	uint16_t tx_closings = tx_op->tx_closings;

	finish_one(active, tx_op);
	if (tern_unlikely(failed))
		fail_fenced(active, fences_before, tx_closings);
}

/* An operation completes only once its tx item has settled, so that no resend reads its buffer. */
static void finish_if_done(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	if (tx_op->awaits_answer || !tern_tx_item_settled(&tx_op->item))
		return;
	finish(active, tx_op);
	if (tern_unlikely(!tern_list_empty(&active->waiting)))
		tern_tx_op_start_waiting(active);
}

/* The grant or reply has come. The operation has failed unless kind is TERN_CAUSE_NONE. */
static void on_answer(struct tern_active_peer *active, struct tern_tx_op *tx_op,
		      enum tern_cause_kind kind)
{
	stop_awaiting(active, tx_op);
	if (kind != TERN_CAUSE_NONE) {
		struct tern_cause cause = tern_peer_cause(active->engine, active->peer, kind);

		tern_completion_set_cause(&tx_op->completion, &cause);
		tern_channel_grant(tern_active_peer_channel(active), &tx_op->item, 0);
	}
	finish_if_done(active, tx_op);
}

static bool was_sent(const struct tern_tx_op *tx_op)
{
	return tx_op->item.first_sent_ns != TERN_NEVER;
}

static void on_result_ended(struct tern_rx_sink *sink, bool withdrawn)
{
	struct tern_tx_op *tx_op = tern_container_of(sink, struct tern_tx_op, sink);

	if (!was_sent(tx_op))
		return;
	if (withdrawn)
		on_answer(sink->active, tx_op, TERN_CAUSE_WITHDRAWN);
	else if (tx_op->reply_received)
		on_answer(sink->active, tx_op, TERN_CAUSE_NONE);
}

static void await_answer(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	struct tern_rx_sink *sink = &tx_op->sink;

	tx_op->awaits_answer = true;
	tx_op->reply_received = false;
	active->ungranted_count += kind_of(tx_op) == TERN_REC_LONG;
	sink->iov = tx_op->iov;
	sink->iov_count = tx_op->fetches ? tx_op->item.iov_count : 0;
	sink->expected = tx_op->fetches ? tx_op->completion.len : 0;
	sink->ended = on_result_ended;
	tern_rx_sink_register(active, sink, tx_op->item.id | TERN_ID_RETURNING);
}

static uint32_t eager_len(struct tern_active_peer *active, const struct tern_tx_op *tx_op,
			  uint32_t credit)
{
	/* A collective's record cannot ask for the grant that would show a late receive. */
	bool posted = active->receives_posted && !is_collective(tx_op);
	uint64_t len = tx_op->completion.len;

	if (len <= TERN_EAGER_MAX)
		return len <= credit ? len : 0;
	/*
	 * Other payload will keep the link busy until the grant comes, so eager bytes gain nothing.
	 */
	if (active->ungranted_count ||
	    tern_channel_queued_bytes(tern_active_peer_channel(active)) >= FIRST_PART_BYTES)
		return 0;
	return tern_min(tern_min(credit, len), posted ? POSTED_FIRST_PART_BYTES : FIRST_PART_BYTES);
}

static void start_long(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	uint32_t *credit = &active->peer->credit[TERN_BYTES].spendable;
	uint32_t eager = eager_len(active, tx_op, *credit);

	*credit -= eager;
	/* It must still wait for its match. A peer that sets TERN_REC_POSTED knows this flag. */
	if (eager > TERN_EAGER_MAX)
		tx_op->item.type |= TERN_REC_ON_MATCH;
	tx_op->item.limit = eager;
	/* Not so for a write: one that is cancelled must leave only its own bytes in the region. */
	tx_op->item.single_copy = true;
	tern_record_set_eager_len(tx_op->head, tx_op->item.head_len, eager);
	if (eager < tx_op->completion.len || tern_record_wants_match(tx_op->item.type))
		await_answer(active, tx_op);
}

/*
 * Whether FI_MATCH_COMPLETE needs the peer to support TERN_REC_ON_MATCH. A message above
 * TERN_EAGER_MAX does not: every version of tern grants those only once they are matched.
 */
static bool needs_match_grant(const struct tern_tx_op *tx_op)
{
	return tern_record_wants_match(tx_op->item.type) && tx_op->completion.len <= TERN_EAGER_MAX;
}

/* The status that the peer's channel must have, or 0. */
static unsigned int needed_feature(const struct tern_tx_op *tx_op)
{
	if (is_collective(tx_op))
		return TERN_CHANNEL_COLLECTIVES;
	return needs_match_grant(tx_op) ? TERN_CHANNEL_MATCH_GRANT : 0;
}

/* Whether it must learn from the handshake who the peer is, or what it can do. */
static bool needs_connection(const struct tern_tx_op *tx_op)
{
	return tx_op->rx_context || needed_feature(tx_op);
}

/* A context is sought at a port, where any other endpoint may be instead. */
static bool is_named_context(unsigned int status, const struct tern_tx_op *tx_op)
{
	return status & TERN_CHANNEL_CONNECTED &&
	       status >> TERN_CHANNEL_CONTEXT_SHIFT == tx_op->rx_context;
}

/* Why a connected peer of this status must not get the operation, or TERN_CAUSE_NONE. */
static enum tern_cause_kind objection(unsigned int status, const struct tern_tx_op *tx_op)
{
	if (tx_op->rx_context && !is_named_context(status, tx_op))
		return TERN_CAUSE_NO_SUCH_CONTEXT;
	return needed_feature(tx_op) & ~status ? TERN_CAUSE_OLD_PEER : TERN_CAUSE_NONE;
}

static bool may_start(const struct tern_active_peer *active, const struct tern_tx_op *tx_op)
{
	return active->peer->credit[TERN_ENVELOPES].spendable &&
	       (tx_op->fences_before == active->started_fences ||
		tern_list_empty(&active->started));
}

/* Spends the operation's credit, and returns its item for the caller to queue. */
static inline struct tern_tx_item *start(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	enum tern_record_kind kind = kind_of(tx_op);

	TERN_ASSERT(may_start(active, tx_op));
	active->peer->credit[TERN_ENVELOPES].spendable--;
	active->started_fences = tx_op->fences_before;
	tx_op->started = true;
	tern_list_append(&active->started, &tx_op->link);
	tern_tx_item_init(&tx_op->item);
	tx_op->item.limit = 0;
	if (kind == TERN_REC_LONG) {
		start_long(active, tx_op);
	} else if (kind != TERN_REC_SHORT) {
		if (!tx_op->fetches && tx_op->item.iov_count)
			tx_op->item.limit = tx_op->completion.len;
		await_answer(active, tx_op);
	}
	return &tx_op->item;
}

static TERN_HOT_INLINE void admit(struct tern_active_peer *active, struct tern_tx_op *tx_op,
				  bool fenced)
{
	TERN_ASSERT(active->tx_op_count < TERN_PEER_OPS_LIMIT);
	active->tx_op_count++;
	tern_channel_expect_answer(tern_active_peer_channel(active));
	active->fence_count += fenced;
	tx_op->fences_before = active->fence_count;
	tx_op->tx_closings = active->engine->tx_closings;
	tx_op->active = active;
	tx_op->started = tx_op->awaits_answer = tx_op->completed_early = false;
	if (tx_op->completion.context)
		tern_contexts_add(&active->engine->tx_op_contexts, &tx_op->by_context,
				  &tx_op->completion);
}

static void join_waiting(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	tern_list_append(&active->waiting, &tx_op->link);
	tern_tx_op_start_waiting(active);
}

TERN_HOT_INLINE struct tern_tx_item *tern_tx_op_submit(struct tern_active_peer *active,
						       struct tern_tx_op *tx_op, bool fenced)
{
	admit(active, tx_op, fenced);
	if (tern_likely(tern_list_empty(&active->waiting) && may_start(active, tx_op) &&
			!needs_match_grant(tx_op) &&
			(!tx_op->rx_context ||
			 is_named_context(tern_peer_status(active->engine, active->peer), tx_op))))
		return start(active, tx_op);
	join_waiting(active, tx_op);
	return NULL;
}

void tern_tx_op_submit_collective(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	admit(active, tx_op, false);
	join_waiting(active, tx_op);
}

void tern_tx_op_start_waiting(struct tern_active_peer *active)
{
	while (!tern_list_empty(&active->waiting)) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): finish unlinks what it frees */
		struct tern_tx_op *tx_op = tx_op_of(active->waiting.next);
		enum tern_cause_kind refusal = TERN_CAUSE_NONE;

		if (!may_start(active, tx_op))
			return;
		if (needs_connection(tx_op)) {
			unsigned int status = tern_peer_status(active->engine, active->peer);

			if (!(status & TERN_CHANNEL_CONNECTED)) {
				tern_credit_send_empty(active); /* which connects */
				return;
			}
			refusal = objection(status, tx_op);
		}
		if (refusal != TERN_CAUSE_NONE) {
			struct tern_cause cause =
				tern_peer_cause(active->engine, active->peer, refusal);

			tern_completion_set_cause(&tx_op->completion, &cause);
			finish(active, tx_op);
		} else {
			tern_list_shift(&active->waiting);
			tern_channel_queue(tern_active_peer_channel(active), start(active, tx_op),
					   false);
		}
	}
}

void tern_tx_op_on_settled(struct tern_active_peer *active, struct tern_tx_item *item)
{
	finish_if_done(active, tern_container_of(item, struct tern_tx_op, item));
}

/* The operation that a grant or reply names, or NULL if we have sent no such operation. */
static struct tern_tx_op *answered(struct tern_active_peer *active,
				   const struct tern_record *record)
{
	struct tern_rx_sink *sink = tern_rx_sink_find(active, record->id | TERN_ID_RETURNING);
	struct tern_tx_op *tx_op = sink ? tern_container_of(sink, struct tern_tx_op, sink) : NULL;

	return tx_op && was_sent(tx_op) ? tx_op : NULL;
}

/* An answer that names no operation is a protocol error, unless we may have withdrawn that one. */
static enum tern_verdict stray_answer(const struct tern_active_peer *active)
{
	return active->engine->closing || active->peer->cancelled ? TERN_TAKEN : TERN_REJECTED;
}

enum tern_verdict tern_tx_op_on_grant(struct tern_active_peer *active,
				      const struct tern_record *record)
{
	struct tern_tx_op *tx_op = answered(active, record);

	if (!tx_op || kind_of(tx_op) != TERN_REC_LONG || record->len > tx_op->completion.len)
		return stray_answer(active);
	active->receives_posted = record->type & TERN_REC_POSTED;
	if (record->len > tx_op->item.limit)
		tern_channel_grant(tern_active_peer_channel(active), &tx_op->item, record->len);
	on_answer(active, tx_op, TERN_CAUSE_NONE);
	return TERN_TAKEN;
}

static enum tern_cause_kind cause_of(const struct tern_record *reply)
{
	if (reply->type & TERN_FRAME_WITHDRAWN)
		return TERN_CAUSE_WITHDRAWN;
	switch (reply->status) {
	case TERN_STATUS_DONE:
	case TERN_STATUS_STREAMING:
		return TERN_CAUSE_NONE;
	case TERN_STATUS_BAD_KEY:
		return TERN_CAUSE_BAD_KEY;
	case TERN_STATUS_BAD_RANGE:
		return TERN_CAUSE_BAD_RANGE;
	case TERN_STATUS_BAD_ACCESS:
		return TERN_CAUSE_BAD_ACCESS;
	case TERN_STATUS_UNSUPPORTED:
		return TERN_CAUSE_UNSUPPORTED;
	case TERN_STATUS_WITHDRAWN:
		return TERN_CAUSE_WITHDRAWN;
	default:
		return TERN_CAUSE_PROTOCOL;
	}
}

enum tern_verdict tern_tx_op_on_reply(struct tern_active_peer *active,
				      const struct tern_record *record)
{
	struct tern_tx_op *tx_op = answered(active, record);
	enum tern_cause_kind cause = cause_of(record);
	struct tern_rx_sink *sink;

	/* A withdrawn bulk frame may have failed the operation before its reply came. */
	if (!tx_op || kind_of(tx_op) == TERN_REC_LONG)
		return cause == TERN_CAUSE_WITHDRAWN || record->status == TERN_STATUS_STREAMING
			       ? TERN_TAKEN
			       : stray_answer(active);
	sink = &tx_op->sink;
	if (cause == TERN_CAUSE_NONE &&
	    !tern_rx_sink_place(sink, 0, record->payload, record->payload_len))
		cause = TERN_CAUSE_PROTOCOL;
	tx_op->reply_received = record->status == TERN_STATUS_DONE;
	if (cause != TERN_CAUSE_NONE || (tx_op->reply_received && sink->arrived == sink->expected))
		on_answer(active, tx_op, cause);
	return cause == TERN_CAUSE_PROTOCOL ? TERN_REJECTED : TERN_TAKEN;
}

void tern_tx_op_on_lost(struct tern_active_peer *active, const struct tern_cause *cause,
			uint64_t unseen_after_ns)
{
	struct tern_list *first_waiting = active->waiting.next;
	bool none_moves = unseen_after_ns == TERN_MOVE_NONE;

	active->receives_posted = false;
	tern_list_for_each(link, &active->started) {
		struct tern_tx_op *tx_op = tx_op_of(link);

		stop_awaiting(active, tx_op);
		if (tx_op->item.first_sent_ns <= unseen_after_ns || tx_op->completion.err)
			continue;
		tx_op->started = false;
		tern_list_remove(link);
		tern_list_append(first_waiting, link);
	}
	TERN_ASSERT(!active->ungranted_count);
	tern_list_for_each(link, &active->started) {
		fail_with(tx_op_of(link), cause);
		(none_moves ? finish_one : finish)(active, tx_op_of(link));
	}
	if (!none_moves) {
		tern_tx_op_start_waiting(active);
		return;
	}
	tern_list_for_each(link, &active->waiting) {
		fail_with(tx_op_of(link), cause);
		finish_one(active, tx_op_of(link));
	}
}

/* Whether the peer may see the operation whatever we do now. */
static bool is_in_flight(const struct tern_tx_op *tx_op)
{
	return tx_op->started && was_sent(tx_op);
}

/* Fails the operation and stops using its buffer. True if it can be freed now. */
static bool withdraw(struct tern_active_peer *active, struct tern_tx_op *tx_op)
{
	struct tern_credit *credit = active->peer->credit;
	struct tern_tx_item *item = &tx_op->item;

	if (!tx_op->completion.err)
		tern_completion_set_error(&tx_op->completion, FI_ECANCELED);
	if (!tx_op->started)
		return true;
	stop_awaiting(active, tx_op);
	tern_channel_withdraw(tern_active_peer_channel(active), item);
	if (!was_sent(tx_op)) {
		credit[TERN_ENVELOPES].spendable++;
		if (kind_of(tx_op) == TERN_REC_LONG)
			credit[TERN_BYTES].spendable += item->limit;
		tern_channel_unqueue(tern_active_peer_channel(active), item);
	}
	return tern_tx_item_settled(item);
}

/* The operation must stay until the peer acks it, but its completion is due now: deliver a copy. */
static void cancel_in_flight(struct tern_active_peer *active, struct tern_tx_op *tx_op,
			     struct tern_completion *entry)
{
	struct tern_engine *engine = active->engine;
	struct tern_tx_item *item = &tx_op->item;
	bool settled;

	active->peer->cancelled = true;
	/* Send one more bulk frame. It goes as withdrawn, so the peer drops the message. */
	if (kind_of(tx_op) == TERN_REC_LONG && tx_op->awaits_answer) {
		tern_channel_withdraw(tern_active_peer_channel(active), item);
		tern_channel_grant(tern_active_peer_channel(active), item, item->sent + 1);
	}
	settled = withdraw(active, tx_op);
	tx_op->completed_early = true;
	if (entry) {
		*entry = tx_op->completion;
		entry->pool = &engine->config.domain->events;
		deliver_completion(engine, tx_op, entry);
	} else {
		tx_op->observer->ended(tx_op->observer, &tx_op->completion);
	}
	if (!is_collective(tx_op))
		fail_fenced(active, tx_op->fences_before, tx_op->tx_closings);
	if (settled)
		finish_one(active, tx_op);
}

/* entry is room for a copy of the completion, if the operation is in flight and not abandoned. */
static void cancel(struct tern_tx_op *tx_op, struct tern_completion *entry)
{
	struct tern_active_peer *active = tx_op->active;

	if (is_in_flight(tx_op)) {
		cancel_in_flight(active, tx_op, entry);
	} else {
		/* It may have begun a handshake, which the peer drops unless data follows. */
		if (tx_op->started)
			tern_credit_send_empty(active);
		withdraw(active, tx_op);
		finish(active, tx_op);
	}
}

static void cancel_and_go_on(struct tern_tx_op *tx_op, struct tern_completion *entry)
{
	struct tern_active_peer *active = tx_op->active;

	cancel(tx_op, entry);
	tern_tx_op_start_waiting(active);
}

void tern_tx_op_abandon(struct tern_tx_op *tx_op)
{
	cancel_and_go_on(tx_op, NULL);
}

/* Goes from newest to oldest, because failing one operation can free later ones. */
static void abandon_user_buffers(struct tern_list *list)
{
	for (struct tern_list *link = list->prev, *prev; link != list; link = prev) {
		prev = link->prev;
		if (!tx_op_of(link)->completed_early && tx_op_of(link)->item.iov_count)
			cancel(tx_op_of(link), NULL);
	}
}

void tern_tx_op_abandon_user_buffers(struct tern_active_peer *active)
{
	abandon_user_buffers(&active->waiting);
	abandon_user_buffers(&active->started);
	tern_tx_op_start_waiting(active); /* only now, since it changes both lists */
}

int tern_tx_op_cancel(struct tern_engine *engine, void *context)
{
	struct tern_completion *found = tern_contexts_find(&engine->tx_op_contexts, context);
	struct tern_completion *entry = NULL;
	struct tern_tx_op *tx_op;

	if (!found)
		return 0;
	tx_op = tern_container_of(found, struct tern_tx_op, completion);
	if (is_in_flight(tx_op) && !(entry = tern_pool_get(&engine->config.domain->events)))
		return -FI_EAGAIN;
	cancel_and_go_on(tx_op, entry);
	return 0;
}

/* Goes from newest to oldest, because failing one operation can free later ones. */
static void withdraw_user_buffers(struct tern_active_peer *active, struct tern_list *list)
{
	for (struct tern_list *link = list->prev, *prev; link != list; link = prev) {
		struct tern_tx_op *tx_op = tx_op_of(link);

		prev = link->prev;
		if ((tx_op->item.iov_count || (is_collective(tx_op) && tx_op->expendable)) &&
		    withdraw(active, tx_op))
			finish(active, tx_op);
	}
}

void tern_tx_op_withdraw_all(struct tern_active_peer *active)
{
	withdraw_user_buffers(active, &active->started);
	withdraw_user_buffers(active, &active->waiting);
	tern_tx_op_start_waiting(active);
}
