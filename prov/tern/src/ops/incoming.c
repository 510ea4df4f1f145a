#include "ops/incoming.h"

#include "ops/credit.h"
#include "ops/partner.h"
#include "ops/transmit.h"
#include "util/iov.h"

/*
 * Every new connection brings its minimum credit, so many peers could exceed the pool together.
 * Past these, messages that match no receive are left for their senders to resend.
 */
#define UNEXPECTED_MSGS_MAX (2 * (uint64_t)TERN_ENVELOPE_LIMIT)
#define UNEXPECTED_OVERDRAFT_BYTES (UINT64_C(256) << 20)

/* How many receives can be posted, granted and completed once memory has run out. */
#define RESERVED_RECEIVES 256

static void free_if_done(struct tern_incoming *incoming)
{
	struct tern_session *session = incoming->session;

	if (incoming->transfer.session || !tern_out_settled(&incoming->grant))
		return;
	tern_list_remove(&incoming->link);
	TERN_ASSERT(!incoming->receive && !incoming->message);
	tern_session_end_wait(session);
	tern_pool_put(&tern_session_engine(session)->incomings, incoming);
}

void tern_incoming_on_settled(struct tern_out *grant)
{
	free_if_done(tern_container_of(grant, struct tern_incoming, grant));
}

static void free_unexpected(struct tern_engine *engine, struct tern_unexpected *message)
{
	struct tern_partner *source = message->arrived.source;

	if (message->claimed)
		tern_hash_remove(&engine->claimed, &message->claim);
	else
		tern_match_remove_arrived(&engine->matchers[message->tagged], &message->arrived);
	TERN_ASSERT(engine->unexpected_msgs && engine->unexpected_bytes >= message->credit_bytes);
	engine->unexpected_msgs--;
	engine->unexpected_bytes -= message->credit_bytes;
	tern_credit_release(engine, source, message->credit_bytes);
	tern_partner_release(engine, source);
	if (message->payload != message->room) {
		free(message->payload);
		message->credit_bytes = 0;
	}
	/* An engine that is already idle would never trim its spares. */
	if (tern_transport_idle(&engine->transport))
		free(message);
	else
		tern_spares_put(&engine->spares, message, sizeof(*message) + message->credit_bytes);
}

/* The payload has all arrived, or for this cause never will. */
static void end_payload(struct tern_incoming *incoming, const struct tern_cause *cause)
{
	struct tern_engine *engine = tern_session_engine(incoming->session);
	struct tern_unexpected *message = incoming->message;

	tern_transfer_unlist(&incoming->transfer);
	tern_list_remove(&incoming->roomless_link);
	if (incoming->receive) {
		tern_receive_complete(engine, incoming->receive,
				      tern_session_partner(incoming->session), cause);
	} else if (message && !cause) {
		message->incoming = NULL;
	} else if (message && message->claimed) {
		message->broken = true;
		message->cause.kind = cause->kind;
		message->cause.detail = cause->detail;
	} else if (message) {
		free_unexpected(engine, message);
	}
	incoming->receive = NULL;
	incoming->message = NULL;
	free_if_done(incoming);
}

static void end_if_arrived(struct tern_incoming *incoming)
{
	if (!incoming->needs_grant && incoming->transfer.arrived == incoming->transfer.expected)
		end_payload(incoming, NULL);
}

static void on_transfer_ended(struct tern_transfer *transfer, bool withdrawn)
{
	struct tern_incoming *incoming =
		tern_container_of(transfer, struct tern_incoming, transfer);
	struct tern_cause cause;

	if (!withdrawn) {
		end_if_arrived(incoming);
		return;
	}
	cause = tern_partner_cause(tern_session_partner(incoming->session), TERN_CAUSE_WITHDRAWN);
	end_payload(incoming, &cause);
}

/* Asks for the payload up to len, unless the sender needs no asking. */
static void grant(struct tern_incoming *incoming, uint64_t len)
{
	struct tern_record record;

	if (!incoming->needs_grant)
		return;
	incoming->needs_grant = false;
	tern_list_remove(&incoming->roomless_link);
	incoming->transfer.expected = tern_max(incoming->transfer.expected, len);
	record.type = TERN_REC_GRANT;
	record.id = incoming->transfer.id;
	record.len = len;
	tern_record_load(&incoming->grant, incoming->grant_head, &record);
	tern_out_queue(&incoming->session->flow, &incoming->grant, true);
}

/* From now on the payload goes to the receive, or with NULL nowhere. */
static void direct(struct tern_incoming *incoming, struct tern_receive *receive)
{
	incoming->message = NULL;
	incoming->receive = receive;
	incoming->transfer.iov = receive ? receive->iov : NULL;
	incoming->transfer.iov_count = receive ? receive->iov_count : 0;
	grant(incoming, receive ? receive->completion.len : 0);
}

static void start_incoming(struct tern_session *session, struct tern_incoming *incoming,
			   const struct tern_record *record)
{
	incoming->session = session;
	incoming->needs_grant =
		record->eager_len < record->len || tern_record_wants_match(record->type);
	incoming->transfer.expected = record->eager_len;
	incoming->transfer.ended = on_transfer_ended;
	tern_list_init(&incoming->roomless_link);
	tern_out_init(&incoming->grant);
	tern_transfer_list(session, &incoming->transfer, record->id);
	tern_list_append(&session->incoming, &incoming->link);
	session->flow.waits++;
}

/* Whether the message would have come unasked, had its sender had the credit. */
static bool lacked_credit(const struct tern_record *record)
{
	return record->len <= TERN_EAGER_MAX && !record->eager_len && record->len;
}

/*
 * Only receiving frees unexpected messages, so they must not take the memory that it needs: for a
 * receive, for a message under way, and for the packet that carries a grant.
 */
static bool stock_reserve(struct tern_engine *engine)
{
	uint32_t count = tern_min(engine->unexpected_msgs + 1, RESERVED_RECEIVES);

	return tern_pool_stock(&engine->config.shared->receives, count) &&
	       tern_pool_stock(&engine->incomings, count) &&
	       tern_pool_stock(&engine->transport.packets, count);
}

static void count_bytes(struct tern_engine *engine, uint32_t bytes)
{
	engine->unexpected_bytes += bytes;
	engine->unexpected_peak_bytes =
		tern_max(engine->unexpected_peak_bytes, engine->unexpected_bytes);
}

/* NULL without room. */
static struct tern_unexpected *keep(struct tern_session *session, const struct tern_record *record,
				    const struct tern_envelope *envelope, uint32_t room)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_unexpected *message;

	if (engine->unexpected_msgs >= UNEXPECTED_MSGS_MAX ||
	    engine->unexpected_bytes >
		    engine->credit_limit[TERN_BYTES] + UNEXPECTED_OVERDRAFT_BYTES ||
	    !stock_reserve(engine) ||
	    !(message = tern_spares_get(&engine->spares, sizeof(*message) + room)))
		return NULL;
	message->arrived.tag = envelope->tag;
	message->arrived.source = tern_session_partner(session);
	message->envelope = *envelope;
	message->incoming = NULL;
	message->payload = message->room;
	message->credit_bytes = tern_record_kind(record->type) == TERN_REC_SHORT ? 0 : room;
	message->tagged = record->type & TERN_REC_TAGGED;
	message->claimed = message->broken = false;
	tern_match_add_arrived(&engine->matchers[message->tagged], &message->arrived);
	tern_partner_hold(message->arrived.source);
	tern_credit_hold(engine, message->arrived.source, message->credit_bytes);
	engine->unexpected_msgs++;
	count_bytes(engine, message->credit_bytes);
	return message;
}

static enum tern_verdict take_whole(struct tern_session *session, const struct tern_record *record,
				    const struct tern_envelope *envelope)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_partner *source = tern_session_partner(session);
	struct tern_unexpected *message;
	struct tern_receive *receive;

	if (tern_receive_match(engine, source, record->type & TERN_REC_TAGGED, envelope, &receive))
		return TERN_LATER;
	if (tern_likely(receive)) {
		tern_iov_write(receive->iov, receive->iov_count, 0, record->payload, record->len);
		tern_receive_complete(engine, receive, source, NULL);
		return TERN_TAKEN;
	}
	message = keep(session, record, envelope, record->len);
	if (!message)
		return TERN_LATER;
	memcpy(message->payload, record->payload, record->len);
	return TERN_TAKEN;
}

/* With room for what the sender sends unasked, or if possible for all that it would have. */
static struct tern_unexpected *keep_start(struct tern_session *session,
					  const struct tern_record *record,
					  const struct tern_envelope *envelope)
{
	struct tern_unexpected *message = NULL;

	if (lacked_credit(record) && !tern_record_wants_match(record->type) &&
	    tern_credit_can_spare(tern_session_engine(session), record->len))
		message = keep(session, record, envelope, record->len);
	return message ? message : keep(session, record, envelope, record->eager_len);
}

static enum tern_verdict take_start(struct tern_session *session, const struct tern_record *record,
				    const struct tern_envelope *envelope)
{
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_unexpected *message = NULL;
	struct tern_incoming *incoming;
	struct tern_receive *receive;

	if (tern_transfer_find(session, record->id))
		return TERN_REJECTED;
	incoming = tern_pool_get(&engine->incomings);
	if (!incoming)
		return TERN_LATER;
	if (tern_receive_match(engine, tern_session_partner(session),
			       record->type & TERN_REC_TAGGED, envelope, &receive) ||
	    (!receive && !(message = keep_start(session, record, envelope)))) {
		tern_pool_put(&engine->incomings, incoming);
		return TERN_LATER;
	}
	start_incoming(session, incoming, record);
	if (receive) {
		direct(incoming, receive);
	} else {
		message->incoming = incoming;
		incoming->message = message;
		incoming->receive = NULL;
		incoming->waiting_iov = (struct iovec){ message->payload, message->credit_bytes };
		incoming->transfer.iov = &incoming->waiting_iov;
		incoming->transfer.iov_count = 1;
	}
	if (lacked_credit(record))
		tern_credit_note_shortage(session, record->len);
	if (message && lacked_credit(record) && !tern_record_wants_match(record->type)) {
		if (message->credit_bytes) {
			grant(incoming, record->len);
		} else {
			tern_list_append(&engine->roomless, &incoming->roomless_link);
			tern_credit_reclaim(engine);
		}
	}
	tern_transfer_place(&incoming->transfer, 0, record->payload, record->payload_len);
	end_if_arrived(incoming);
	return TERN_TAKEN;
}

enum tern_verdict tern_incoming_on_record(struct tern_session *session,
					  const struct tern_record *record)
{
	struct tern_envelope envelope = { record->len, record->tag, record->data,
					  record->type & TERN_REC_HAS_DATA };

	if (tern_likely(record->payload_len == record->len &&
			!tern_record_wants_match(record->type)))
		return take_whole(session, record, &envelope);
	return take_start(session, record, &envelope);
}

static bool give_room(struct tern_engine *engine, struct tern_incoming *incoming)
{
	struct tern_unexpected *message = incoming->message;
	uint32_t len = message->envelope.len;
	uint8_t *payload;

	TERN_ASSERT(incoming->needs_grant && !message->credit_bytes);
	if (!tern_credit_can_spare(engine, len) || !stock_reserve(engine) ||
	    !(payload = malloc(len)))
		return false;
	message->payload = payload;
	message->credit_bytes = len;
	tern_credit_hold_more(engine, message->arrived.source, len);
	count_bytes(engine, len);
	incoming->waiting_iov = (struct iovec){ payload, len };
	grant(incoming, len);
	return true;
}

void tern_incoming_find_room(struct tern_engine *engine)
{
	tern_list_for_each(link, &engine->roomless) {
		if (!give_room(engine,
			       tern_container_of(link, struct tern_incoming, roomless_link))) {
			tern_credit_reclaim(engine);
			return;
		}
	}
}

void tern_incoming_fail_all(struct tern_session *session, const struct tern_cause *cause,
			    bool connection_lost)
{
	tern_list_for_each(link, &session->incoming) {
		struct tern_incoming *incoming =
			tern_container_of(link, struct tern_incoming, link);

		if (connection_lost)
			tern_out_init(&incoming->grant);
		end_payload(incoming, cause);
	}
}

void tern_unexpected_deliver(struct tern_engine *engine, struct tern_unexpected *message,
			     struct tern_receive *receive)
{
	struct tern_incoming *incoming = message->broken ? NULL : message->incoming;
	struct tern_partner *source = message->arrived.source;

	/* Holes in what has come so far are copied too; their bytes will overwrite them. */
	if (receive && !message->broken)
		tern_iov_write(receive->iov, receive->iov_count, 0, message->payload,
			       incoming ? incoming->transfer.extent : message->envelope.len);
	if (incoming) {
		direct(incoming, receive);
		end_if_arrived(incoming);
	} else if (receive && message->broken) {
		struct tern_cause cause = tern_partner_cause(source, message->cause.kind);

		cause.detail = message->cause.detail;
		tern_receive_complete(engine, receive, source, &cause);
	} else if (receive) {
		tern_receive_complete(engine, receive, source, NULL);
	}
	free_unexpected(engine, message);
}

static uint32_t claim_hash(const struct tern_engine *engine, const void *context)
{
	return tern_hash_pair((uintptr_t)context, 0, engine->seed);
}

static struct tern_unexpected *claim_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_unexpected, claim.link);
}

void tern_unexpected_claim(struct tern_engine *engine, struct tern_unexpected *message,
			   void *context)
{
	tern_match_remove_arrived(&engine->matchers[message->tagged], &message->arrived);
	message->claimed = true;
	message->claimant = context;
	tern_hash_insert(&engine->claimed, &message->claim, claim_hash(engine, context));
}

struct tern_unexpected *tern_unexpected_claimed(struct tern_engine *engine, void *context)
{
	tern_hash_for_each(link, &engine->claimed, claim_hash(engine, context))
		if (claim_of(link)->claimant == context)
			return claim_of(link);
	return NULL;
}

void tern_unexpected_drop_all(struct tern_engine *engine)
{
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++)
		tern_list_for_each(link, &engine->matchers[i].arrived)
			free_unexpected(engine, tern_container_of(link, struct tern_unexpected,
								  arrived.in_order));
	for (uint32_t i = 0; i <= engine->claimed.mask; i++)
		tern_list_for_each(link, &engine->claimed.buckets[i])
			free_unexpected(engine, claim_of(link));
}
