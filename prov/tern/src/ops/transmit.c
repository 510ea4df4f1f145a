#include "ops/transmit.h"

#include "ops/credit.h"
#include "ops/partner.h"
#include "ops/report.h"

/* Sent with a large message's envelope, to fill the wait for its grant: one GSO batch. */
#define FIRST_PART_BYTES (60 << 10)

static struct tern_transmit *transmit_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_transmit, link);
}

static enum tern_record_kind kind_of(const struct tern_transmit *transmit)
{
	return tern_record_kind(transmit->out.type);
}

static void stop_awaiting(struct tern_session *session, struct tern_transmit *transmit)
{
	if (!transmit->awaits_answer)
		return;
	transmit->awaits_answer = false;
	TERN_ASSERT(session->ungranted_count || kind_of(transmit) != TERN_REC_LONG);
	session->ungranted_count -= kind_of(transmit) == TERN_REC_LONG;
	tern_transfer_unlist(&transmit->transfer);
}

/* entry is the operation's own completion, or a copy of it. */
static inline void report(struct tern_engine *engine, struct tern_transmit *transmit,
			  struct tern_completion *entry)
{
	if (entry->context)
		tern_contexts_remove(&engine->transmit_contexts, &transmit->by_context);
	if (!engine->closing)
		tern_counter_count(transmit->counter, entry->err);
	tern_report(engine->config.tx_queue, entry, transmit->wants_entry);
}

/* Ends this operation and no other. */
static void finish_alone(struct tern_session *session, struct tern_transmit *transmit)
{
	TERN_ASSERT(session->transmit_count && !transmit->awaits_answer);
	tern_list_remove(&transmit->link);
	session->transmit_count--;
	tern_session_end_wait(session);
	if (tern_unlikely(transmit->long_head)) {
		free(transmit->long_head);
		transmit->long_head = NULL;
	}
	if (tern_unlikely(transmit->reported))
		tern_completion_free(&transmit->completion);
	else
		report(tern_session_engine(session), transmit, &transmit->completion);
}

static void blame(struct tern_transmit *transmit, const struct tern_cause *cause)
{
	if (!transmit->completion.err)
		tern_report_cause(&transmit->completion, cause);
}

/*
 * An operation behind so many fences has failed. What waits behind a later fence would tell the
 * peer that it had happened, so that fails too.
 */
static void fail_fenced(struct tern_session *session, uint32_t fences_before)
{
	struct tern_cause cause =
		tern_partner_cause(tern_session_partner(session), TERN_CAUSE_FENCED);
	struct tern_list *spared = session->waiting.prev;

	while (spared != &session->waiting &&
	       (int32_t)(transmit_of(spared)->fences_before - fences_before) > 0)
		spared = spared->prev;
	for (struct tern_list *link = spared->next, *next; link != &session->waiting; link = next) {
		next = link->next;
		blame(transmit_of(link), &cause);
		finish_alone(session, transmit_of(link));
	}
}

/* If the operation has failed, later ones on the waiting list may end too. */
static void finish(struct tern_session *session, struct tern_transmit *transmit)
{
	bool failed = transmit->completion.err && !transmit->reported;
	uint32_t fences_before = transmit->fences_before;

	finish_alone(session, transmit);
	if (tern_unlikely(failed))
		fail_fenced(session, fences_before);
}

/* An operation ends only when the transport has let go of it, so no resend reads its buffer. */
static void finish_if_done(struct tern_session *session, struct tern_transmit *transmit)
{
	if (transmit->awaits_answer || !tern_out_settled(&transmit->out))
		return;
	finish(session, transmit);
	if (tern_unlikely(!tern_list_empty(&session->waiting)))
		tern_transmit_start_waiting(session);
}

/* The answer is in, and says that the operation failed unless kind is TERN_CAUSE_NONE. */
static void conclude(struct tern_session *session, struct tern_transmit *transmit,
		     enum tern_cause_kind kind)
{
	stop_awaiting(session, transmit);
	if (kind != TERN_CAUSE_NONE) {
		struct tern_cause cause = tern_partner_cause(tern_session_partner(session), kind);

		tern_report_cause(&transmit->completion, &cause);
		tern_out_set_limit(&session->flow, &transmit->out, 0);
	}
	finish_if_done(session, transmit);
}

static bool was_sent(const struct tern_transmit *transmit)
{
	return transmit->out.first_sent_ns != TERN_NEVER;
}

static void on_result_ended(struct tern_transfer *transfer, bool withdrawn)
{
	struct tern_transmit *transmit =
		tern_container_of(transfer, struct tern_transmit, transfer);

	if (!was_sent(transmit))
		return;
	if (withdrawn)
		conclude(transfer->session, transmit, TERN_CAUSE_WITHDRAWN);
	else if (transmit->verdict_in)
		conclude(transfer->session, transmit, TERN_CAUSE_NONE);
}

static void await_answer(struct tern_session *session, struct tern_transmit *transmit)
{
	struct tern_transfer *transfer = &transmit->transfer;

	transmit->awaits_answer = true;
	transmit->verdict_in = false;
	session->ungranted_count += kind_of(transmit) == TERN_REC_LONG;
	transfer->iov = transmit->iov;
	transfer->iov_count = transmit->fetches ? transmit->out.iov_count : 0;
	transfer->expected = transmit->fetches ? transmit->completion.len : 0;
	transfer->ended = on_result_ended;
	tern_transfer_list(session, transfer, transmit->out.id | TERN_ID_RETURNING);
}

static uint32_t eager_len(const struct tern_session *session, uint64_t len, uint32_t credit)
{
	if (len <= TERN_EAGER_MAX)
		return len <= credit ? len : 0;
	/* With other data on its way, the link is busy while the grant comes anyway. */
	if (session->ungranted_count || session->flow.tx.queued_bytes >= FIRST_PART_BYTES)
		return 0;
	return tern_min(credit, FIRST_PART_BYTES);
}

static void start_long(struct tern_session *session, struct tern_transmit *transmit)
{
	uint32_t *credit = &tern_session_partner(session)->credit[TERN_BYTES].spendable;
	uint32_t eager = eager_len(session, transmit->completion.len, *credit);

	*credit -= eager;
	transmit->out.limit = eager;
	tern_record_set_eager_len(transmit->head, transmit->out.head_len, eager);
	if (eager < transmit->completion.len || tern_record_wants_match(transmit->out.type))
		await_answer(session, transmit);
}

/* Every release grants a larger message only once it is matched. */
static bool needs_match_grant(const struct tern_transmit *transmit)
{
	return tern_record_wants_match(transmit->out.type) &&
	       transmit->completion.len <= TERN_EAGER_MAX;
}

static bool may_start(const struct tern_session *session, const struct tern_transmit *transmit)
{
	return tern_session_partner(session)->credit[TERN_ENVELOPES].spendable &&
	       (transmit->fences_before == session->started_fences ||
		tern_list_empty(&session->started));
}

static inline void start(struct tern_session *session, struct tern_transmit *transmit)
{
	enum tern_record_kind kind = kind_of(transmit);

	TERN_ASSERT(may_start(session, transmit));
	tern_session_partner(session)->credit[TERN_ENVELOPES].spendable--;
	session->started_fences = transmit->fences_before;
	transmit->started = true;
	tern_list_append(&session->started, &transmit->link);
	tern_out_init(&transmit->out);
	transmit->out.limit = 0;
	if (kind == TERN_REC_LONG) {
		start_long(session, transmit);
	} else if (kind != TERN_REC_SHORT) {
		if (!transmit->fetches && transmit->out.iov_count)
			transmit->out.limit = transmit->completion.len;
		await_answer(session, transmit);
	}
	tern_out_queue(&session->flow, &transmit->out, false);
}

void tern_transmit_submit(struct tern_session *session, struct tern_transmit *transmit, bool fenced)
{
	TERN_ASSERT(session->transmit_count < TERN_PEER_OPS_LIMIT);
	session->transmit_count++;
	session->flow.waits++;
	session->fence_count += fenced;
	transmit->fences_before = session->fence_count;
	transmit->session = session;
	transmit->started = transmit->awaits_answer = transmit->reported = false;
	if (transmit->completion.context)
		tern_contexts_add(&tern_session_engine(session)->transmit_contexts,
				  &transmit->by_context, &transmit->completion);
	if (tern_likely(tern_list_empty(&session->waiting) && may_start(session, transmit) &&
			!needs_match_grant(transmit))) {
		start(session, transmit);
		return;
	}
	tern_list_append(&session->waiting, &transmit->link);
	tern_transmit_start_waiting(session);
}

void tern_transmit_start_waiting(struct tern_session *session)
{
	const struct tern_peer *peer = session->flow.peer;

	while (!tern_list_empty(&session->waiting)) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): finish unlinks what it frees */
		struct tern_transmit *transmit = transmit_of(session->waiting.next);

		if (!may_start(session, transmit))
			return;
		if (needs_match_grant(transmit) && !tern_peer_connected(peer)) {
			tern_credit_greet(session); /* the handshake tells what the peer can do */
			return;
		}
		if (needs_match_grant(transmit) && !(peer->features & TERN_FEATURE_MATCH_GRANT)) {
			struct tern_cause cause = tern_partner_cause(tern_session_partner(session),
								     TERN_CAUSE_OLD_PEER);

			tern_report_cause(&transmit->completion, &cause);
			finish(session, transmit);
		} else {
			start(session, transmit_of(tern_list_shift(&session->waiting)));
		}
	}
}

void tern_transmit_on_settled(struct tern_session *session, struct tern_out *out)
{
	finish_if_done(session, tern_container_of(out, struct tern_transmit, out));
}

/* The operation that an answer names, if it has been sent. */
static struct tern_transmit *answered(struct tern_session *session,
				      const struct tern_record *record)
{
	struct tern_transfer *transfer =
		tern_transfer_find(session, record->id | TERN_ID_RETURNING);
	struct tern_transmit *transmit =
		transfer ? tern_container_of(transfer, struct tern_transmit, transfer) : NULL;

	return transmit && was_sent(transmit) ? transmit : NULL;
}

/* Answers still come for the operations that we withdrew. */
static enum tern_verdict stray_answer(const struct tern_session *session)
{
	return tern_session_engine(session)->closing || tern_session_partner(session)->cancelled
		       ? TERN_TAKEN
		       : TERN_REJECTED;
}

enum tern_verdict tern_transmit_on_grant(struct tern_session *session,
					 const struct tern_record *record)
{
	struct tern_transmit *transmit = answered(session, record);

	if (!transmit || kind_of(transmit) != TERN_REC_LONG ||
	    record->len > transmit->completion.len)
		return stray_answer(session);
	if (record->len > transmit->out.limit)
		tern_out_set_limit(&session->flow, &transmit->out, record->len);
	conclude(session, transmit, TERN_CAUSE_NONE);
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

enum tern_verdict tern_transmit_on_reply(struct tern_session *session,
					 const struct tern_record *record)
{
	struct tern_transmit *transmit = answered(session, record);
	enum tern_cause_kind cause = cause_of(record);
	struct tern_transfer *transfer;

	/* A withdrawn bulk frame may have failed the operation before its verdict came. */
	if (!transmit || kind_of(transmit) == TERN_REC_LONG)
		return cause == TERN_CAUSE_WITHDRAWN || record->status == TERN_STATUS_STREAMING
			       ? TERN_TAKEN
			       : stray_answer(session);
	transfer = &transmit->transfer;
	if (cause == TERN_CAUSE_NONE &&
	    !tern_transfer_place(transfer, 0, record->payload, record->payload_len))
		cause = TERN_CAUSE_PROTOCOL;
	transmit->verdict_in = record->status == TERN_STATUS_DONE;
	if (cause != TERN_CAUSE_NONE ||
	    (transmit->verdict_in && transfer->arrived == transfer->expected))
		conclude(session, transmit, cause);
	return cause == TERN_CAUSE_PROTOCOL ? TERN_REJECTED : TERN_TAKEN;
}

void tern_transmit_on_lost(struct tern_session *session, const struct tern_cause *cause,
			   uint64_t unseen_after_ns)
{
	struct tern_list *first_waiting = session->waiting.next;
	bool none_moves = unseen_after_ns == TERN_MOVE_NONE;

	tern_list_for_each(link, &session->started) {
		struct tern_transmit *transmit = transmit_of(link);

		stop_awaiting(session, transmit);
		if (transmit->out.first_sent_ns <= unseen_after_ns || transmit->completion.err)
			continue;
		transmit->started = false;
		tern_list_remove(link);
		tern_list_append(first_waiting, link);
	}
	TERN_ASSERT(!session->ungranted_count);
	tern_list_for_each(link, &session->started) {
		blame(transmit_of(link), cause);
		(none_moves ? finish_alone : finish)(session, transmit_of(link));
	}
	if (!none_moves) {
		tern_transmit_start_waiting(session);
		return;
	}
	tern_list_for_each(link, &session->waiting) {
		blame(transmit_of(link), cause);
		finish_alone(session, transmit_of(link));
	}
}

/* Whether the peer may see the operation whatever we do now. */
static bool is_under_way(const struct tern_transmit *transmit)
{
	return transmit->started && was_sent(transmit);
}

/* Fails the operation and lets go of its buffer. True if the transport has let go of it too. */
static bool withdraw(struct tern_session *session, struct tern_transmit *transmit)
{
	struct tern_credit *credit = tern_session_partner(session)->credit;
	struct tern_out *out = &transmit->out;

	if (!transmit->completion.err)
		tern_report_error(&transmit->completion, FI_ECANCELED);
	if (!transmit->started)
		return true;
	stop_awaiting(session, transmit);
	tern_out_withdraw(out);
	if (!was_sent(transmit)) {
		credit[TERN_ENVELOPES].spendable++;
		if (kind_of(transmit) == TERN_REC_LONG)
			credit[TERN_BYTES].spendable += out->limit;
		tern_out_cancel(&session->flow, out);
	}
	return tern_out_settled(out);
}

/* The completion must not wait for the peer, so it is given in a copy. */
static int cancel_under_way(struct tern_session *session, struct tern_transmit *transmit)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_pool *events = &engine->config.shared->events;
	struct tern_completion *entry = tern_pool_get(events);
	struct tern_out *out = &transmit->out;
	bool settled;

	if (!entry)
		return -FI_EAGAIN;
	tern_session_partner(session)->cancelled = true;
	/* One more bulk frame, withdrawn and so empty, makes the peer drop the envelope. */
	if (kind_of(transmit) == TERN_REC_LONG && transmit->awaits_answer)
		tern_out_set_limit(&session->flow, out, out->sent + 1);
	settled = withdraw(session, transmit);
	*entry = transmit->completion;
	entry->pool = events;
	report(engine, transmit, entry);
	transmit->reported = true;
	fail_fenced(session, transmit->fences_before);
	if (settled)
		finish_alone(session, transmit);
	return 0;
}

int tern_transmit_cancel(struct tern_engine *engine, void *context)
{
	struct tern_completion *found = tern_contexts_find(&engine->transmit_contexts, context);
	struct tern_transmit *transmit;
	struct tern_session *session;
	int ret = 0;

	if (!found)
		return 0;
	transmit = tern_container_of(found, struct tern_transmit, completion);
	session = transmit->session;
	if (is_under_way(transmit)) {
		ret = cancel_under_way(session, transmit);
	} else {
		/* It may have begun a handshake, which the peer forgets unless a packet follows. */
		if (transmit->started)
			tern_credit_greet(session);
		withdraw(session, transmit);
		finish(session, transmit);
	}
	tern_transmit_start_waiting(session);
	return ret;
}

/* From the newest back, since a failure can end later operations. */
static void withdraw_borrowers(struct tern_session *session, struct tern_list *list)
{
	for (struct tern_list *link = list->prev, *prev; link != list; link = prev) {
		struct tern_transmit *transmit = transmit_of(link);

		prev = link->prev;
		if (transmit->out.iov_count && withdraw(session, transmit))
			finish(session, transmit);
	}
}

void tern_transmit_withdraw_all(struct tern_session *session)
{
	withdraw_borrowers(session, &session->started);
	withdraw_borrowers(session, &session->waiting);
	tern_transmit_start_waiting(session);
}
