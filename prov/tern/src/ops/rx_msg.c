#include "ops/rx_msg.h"

#include "ops/credit.h"
#include "ops/peer.h"
#include "ops/tx_op.h"
#include "util/iov.h"

/*
 * Hard limits on unexpected messages. Each connection has its minimum credit on top of the pool, so
 * credit alone does not bound the total. Past these, an unexpected message is left unacked, and its
 * sender resends it.
 */
#define UNEXPECTED_MSGS_MAX (2 * (uint64_t)TERN_ENVELOPE_LIMIT)
#define UNEXPECTED_OVERDRAFT_BYTES (UINT64_C(256) << 20)

/* How long memory counts as short after an allocation has failed. */
#define MEMORY_SHORT_NS TERN_SECOND

/* How many receives can be posted, granted and completed once memory has run out. */
#define RESERVED_RECEIVES 256

static void free_if_done(struct tern_rx_msg *rx_msg)
{
	struct tern_active_peer *active = rx_msg->active;

	if (rx_msg->sink.active || !tern_tx_item_settled(&rx_msg->grant))
		return;
	tern_list_remove(&rx_msg->link);
	TERN_ASSERT(!rx_msg->receive && !rx_msg->message);
	tern_channel_stop_expecting(tern_active_peer_channel(active));
	tern_pool_put(&active->engine->rx_msgs, rx_msg);
}

void tern_rx_msg_on_settled(struct tern_tx_item *grant)
{
	free_if_done(tern_container_of(grant, struct tern_rx_msg, grant));
}

static void free_unexpected(struct tern_engine *engine, struct tern_unexpected *message)
{
	struct tern_engine *holder = tern_receive_holder(engine, message->space);
	struct tern_peer *source = message->sender;

	if (message->claimed)
		tern_hash_remove(&holder->claimed, &message->claim);
	else
		tern_match_remove_arrived(&holder->matchers[message->space], &message->arrived);
	if (message->arrived.source != source)
		tern_peer_release(holder, message->arrived.source);
	TERN_ASSERT(engine->unexpected_msgs && engine->unexpected_bytes >= message->credit_bytes);
	engine->unexpected_msgs--;
	engine->unexpected_bytes -= message->credit_bytes;
	tern_credit_release(engine, source, message->credit_bytes);
	tern_peer_release(engine, source);
	if (message->payload != message->inline_payload) {
		free(message->payload);
		message->credit_bytes = 0;
	}
	/*
	 * The cache is emptied when the engine goes idle, so a block cached after that would stay.
	 */
	if (engine->idle)
		free(message);
	else
		tern_block_cache_put(&engine->block_cache, message,
				     sizeof(*message) + message->credit_bytes);
}

/* Ends the payload: it is complete if cause is NULL, and has failed otherwise. */
static void end_payload(struct tern_rx_msg *rx_msg, const struct tern_cause *cause)
{
	struct tern_engine *engine = rx_msg->active->engine;
	struct tern_unexpected *message = rx_msg->message;

	tern_rx_sink_unregister(&rx_msg->sink);
	tern_list_remove(&rx_msg->unbuffered_link);
	if (rx_msg->receive) {
		tern_receive_complete(engine, rx_msg->receive, rx_msg->active->origin, cause);
	} else if (message && !cause) {
		message->rx_msg = NULL;
	} else if (message && message->claimed) {
		message->broken = true;
		message->cause.kind = cause->kind;
		message->cause.detail = cause->detail;
	} else if (message) {
		free_unexpected(engine, message);
	}
	rx_msg->receive = NULL;
	rx_msg->message = NULL;
	free_if_done(rx_msg);
}

static void end_if_arrived(struct tern_rx_msg *rx_msg)
{
	if (!rx_msg->needs_grant && rx_msg->sink.arrived == rx_msg->sink.expected)
		end_payload(rx_msg, NULL);
}

static void on_sink_ended(struct tern_rx_sink *sink, bool withdrawn)
{
	struct tern_rx_msg *rx_msg = tern_container_of(sink, struct tern_rx_msg, sink);
	struct tern_cause cause;

	if (!withdrawn) {
		end_if_arrived(rx_msg);
		return;
	}
	cause = tern_peer_cause(rx_msg->active->engine, rx_msg->active->peer, TERN_CAUSE_WITHDRAWN);
	end_payload(rx_msg, &cause);
}

/* Tells the sender to send the payload up to len, if it is waiting for a grant. */
static void grant(struct tern_rx_msg *rx_msg, uint64_t len)
{
	uint64_t eager_len = rx_msg->sink.expected;
	struct tern_record record;

	if (!rx_msg->needs_grant)
		return;
	rx_msg->needs_grant = false;
	tern_list_remove(&rx_msg->unbuffered_link);
	rx_msg->sink.expected = tern_max(eager_len, len);
	record.type = TERN_REC_GRANT | (rx_msg->posted ? TERN_REC_POSTED : 0);
	record.id = rx_msg->sink.id;
	record.len = len;
	tern_record_load(&rx_msg->grant, rx_msg->grant_head, &record);
	rx_msg->grant.may_wait = rx_msg->posted && len <= eager_len;
	tern_channel_queue(tern_active_peer_channel(rx_msg->active), &rx_msg->grant, true);
}

/* Sends the rest of the payload to the receive's buffer, or discards it if receive is NULL. */
static void set_destination(struct tern_rx_msg *rx_msg, struct tern_receive *receive)
{
	rx_msg->message = NULL;
	rx_msg->receive = receive;
	rx_msg->sink.iov = receive ? receive->iov : NULL;
	rx_msg->sink.iov_count = receive ? receive->iov_count : 0;
	grant(rx_msg, receive ? receive->completion.len : 0);
}

static void start_rx_msg(struct tern_active_peer *active, struct tern_rx_msg *rx_msg,
			 const struct tern_record *record)
{
	rx_msg->active = active;
	rx_msg->needs_grant =
		record->eager_len < record->len || tern_record_wants_match(record->type);
	rx_msg->sink.expected = record->eager_len;
	rx_msg->sink.ended = on_sink_ended;
	tern_list_init(&rx_msg->unbuffered_link);
	tern_tx_item_init(&rx_msg->grant);
	tern_rx_sink_register(active, &rx_msg->sink, record->id);
	tern_list_append(&active->rx_msgs, &rx_msg->link);
	tern_channel_expect_answer(tern_active_peer_channel(active));
}

/* Whether the message is small enough to be eager, but its sender had no byte credit. */
static bool lacked_credit(const struct tern_record *record)
{
	return record->len <= TERN_EAGER_MAX && !record->eager_len && record->len;
}

/*
 * Unexpected messages are freed only by receiving them, which itself needs memory: a receive, an
 * rx_msg and a packet for the grant. Set those aside first, or running out of memory would
 * deadlock.
 */
static bool prefill_pools(struct tern_engine *engine)
{
	uint32_t count = tern_min(engine->unexpected_msgs + 1, RESERVED_RECEIVES);

	return tern_pool_prefill(&engine->config.domain->receives, count) &&
	       tern_pool_prefill(&engine->rx_msgs, count) &&
	       engine->config.channels->ops->reserve(engine->config.channels, count);
}

static void count_bytes(struct tern_engine *engine, uint32_t bytes)
{
	engine->unexpected_bytes += bytes;
	engine->unexpected_peak_bytes =
		tern_max(engine->unexpected_peak_bytes, engine->unexpected_bytes);
}

static uint64_t now_ns(const struct tern_engine *engine)
{
	return engine->config.channels->ops->now_ns(engine->config.channels);
}

/*
 * Whether to buffer a payload that its sender could keep. While memory is short, it is needed for
 * the envelopes that have been refused: nothing that was sent after them is acknowledged before.
 */
static bool may_buffer(const struct tern_engine *engine, uint64_t len)
{
	return tern_credit_pool_has(engine, len) && now_ns(engine) >= engine->memory_short_until_ns;
}

/* Stores an unexpected message, with a buffer of buffer_len. NULL at a limit or without memory. */
static struct tern_unexpected *new_unexpected(struct tern_active_peer *active,
					      const struct tern_record *record,
					      const struct tern_envelope *envelope,
					      uint32_t buffer_len)
{
	struct tern_engine *engine = active->engine;
	struct tern_unexpected *message;

	if (engine->unexpected_msgs >= UNEXPECTED_MSGS_MAX ||
	    engine->unexpected_bytes >
		    engine->credit_limit[TERN_BYTES] + UNEXPECTED_OVERDRAFT_BYTES)
		return NULL;
	if (!prefill_pools(engine) ||
	    !(message =
		      tern_block_cache_get(&engine->block_cache, sizeof(*message) + buffer_len))) {
		engine->memory_short_until_ns = now_ns(engine) + MEMORY_SHORT_NS;
		return NULL;
	}
	message->arrived.tag = envelope->tag;
	message->engine = engine;
	message->sender = active->peer;
	message->envelope = *envelope;
	message->rx_msg = NULL;
	message->payload = message->inline_payload;
	message->credit_bytes = tern_record_kind(record->type) == TERN_REC_SHORT ? 0 : buffer_len;
	message->space = tern_record_space(record->type);
	message->claimed = message->broken = false;
	message->arrived.source = tern_receive_source(active, message->space);
	tern_match_add_arrived(
		&tern_receive_holder(engine, message->space)->matchers[message->space],
		&message->arrived);
	if (message->arrived.source != message->sender)
		tern_peer_hold(message->arrived.source);
	tern_peer_hold(message->sender);
	tern_credit_hold(engine, message->sender, message->credit_bytes);
	engine->unexpected_msgs++;
	count_bytes(engine, message->credit_bytes);
	return message;
}

static TERN_HOT_INLINE enum tern_verdict on_whole_message(struct tern_active_peer *active,
							  const struct tern_record *record,
							  const struct tern_envelope *envelope)
{
	struct tern_engine *engine = active->engine;
	struct tern_unexpected *message;
	struct tern_receive *receive;

	if (tern_receive_match(active, tern_record_space(record->type), envelope, &receive))
		return TERN_LATER;
	if (tern_likely(receive)) {
		tern_iov_write(receive->iov, receive->iov_count, 0, record->payload, record->len);
		tern_receive_complete(engine, receive, active->origin, NULL);
		return TERN_TAKEN;
	}
	message = new_unexpected(active, record, envelope, record->len);
	if (!message)
		return TERN_LATER;
	memcpy(message->payload, record->payload, record->len);
	return TERN_TAKEN;
}

/*
 * Stores the start of an unexpected message. Its buffer holds the eager bytes, or the whole payload
 * if that is small and the pool has space for it.
 */
static struct tern_unexpected *new_partial_unexpected(struct tern_active_peer *active,
						      const struct tern_record *record,
						      const struct tern_envelope *envelope)
{
	struct tern_unexpected *message = NULL;

	if (lacked_credit(record) && !tern_record_wants_match(record->type) &&
	    may_buffer(active->engine, record->len))
		message = new_unexpected(active, record, envelope, record->len);
	return message ? message : new_unexpected(active, record, envelope, record->eager_len);
}

static enum tern_verdict on_first_frame(struct tern_active_peer *active,
					const struct tern_record *record,
					const struct tern_envelope *envelope)
{
	struct tern_engine *engine = active->engine;
	struct tern_unexpected *message = NULL;
	struct tern_rx_msg *rx_msg;
	struct tern_receive *receive;

	if (tern_rx_sink_find(active, record->id))
		return TERN_REJECTED;
	rx_msg = tern_pool_get(&engine->rx_msgs);
	if (!rx_msg)
		return TERN_LATER;
	if (tern_receive_match(active, tern_record_space(record->type), envelope, &receive) ||
	    (!receive && !(message = new_partial_unexpected(active, record, envelope)))) {
		tern_pool_put(&engine->rx_msgs, rx_msg);
		return TERN_LATER;
	}
	start_rx_msg(active, rx_msg, record);
	rx_msg->posted = receive && rx_msg->needs_grant &&
			 tern_peer_has_status(engine, active->peer, TERN_CHANNEL_MATCH_GRANT);
	if (receive) {
		set_destination(rx_msg, receive);
	} else {
		message->rx_msg = rx_msg;
		rx_msg->message = message;
		rx_msg->receive = NULL;
		rx_msg->unexpected_iov = (struct iovec){ message->payload, message->credit_bytes };
		rx_msg->sink.iov = &rx_msg->unexpected_iov;
		rx_msg->sink.iov_count = 1;
	}
	if (lacked_credit(record))
		tern_credit_note_shortage(active, record->len);
	if (message && lacked_credit(record) && !tern_record_wants_match(record->type)) {
		if (message->credit_bytes) {
			grant(rx_msg, record->len);
		} else {
			tern_list_append(&engine->unbuffered, &rx_msg->unbuffered_link);
			tern_credit_reclaim(engine);
		}
	}
	tern_rx_sink_place(&rx_msg->sink, 0, record->payload, record->payload_len);
	end_if_arrived(rx_msg);
	return TERN_TAKEN;
}

TERN_HOT_INLINE enum tern_verdict tern_rx_msg_on_record(struct tern_active_peer *active,
							const struct tern_record *record)
{
	struct tern_envelope envelope = { record->len, record->tag, record->data,
					  record->type & TERN_REC_HAS_DATA };

	if (tern_likely(record->payload_len == record->len &&
			!tern_record_wants_match(record->type)))
		return on_whole_message(active, record, &envelope);
	return on_first_frame(active, record, &envelope);
}

static bool allocate_buffer(struct tern_engine *engine, struct tern_rx_msg *rx_msg)
{
	struct tern_unexpected *message = rx_msg->message;
	uint32_t len = message->envelope.len;
	uint8_t *payload;

	TERN_ASSERT(rx_msg->needs_grant && !message->credit_bytes);
	if (!may_buffer(engine, len) || !prefill_pools(engine) || !(payload = malloc(len)))
		return false;
	message->payload = payload;
	message->credit_bytes = len;
	tern_credit_hold_more(engine, message->sender, len);
	count_bytes(engine, len);
	rx_msg->unexpected_iov = (struct iovec){ payload, len };
	grant(rx_msg, len);
	return true;
}

void tern_rx_msg_retry_buffering(struct tern_engine *engine)
{
	tern_list_for_each(link, &engine->unbuffered) {
		if (!allocate_buffer(
			    engine, tern_container_of(link, struct tern_rx_msg, unbuffered_link))) {
			tern_credit_reclaim(engine);
			return;
		}
	}
}

void tern_rx_msg_fail_all(struct tern_active_peer *active, const struct tern_cause *cause,
			  bool connection_lost)
{
	tern_list_for_each(link, &active->rx_msgs) {
		struct tern_rx_msg *rx_msg = tern_container_of(link, struct tern_rx_msg, link);

		if (connection_lost)
			tern_tx_item_init(&rx_msg->grant);
		end_payload(rx_msg, cause);
	}
}

void tern_rx_msg_disown(struct tern_active_peer *active, const struct tern_receive *receive)
{
	tern_list_for_each(link, &active->rx_msgs) {
		struct tern_rx_msg *rx_msg = tern_container_of(link, struct tern_rx_msg, link);

		if (rx_msg->receive == receive)
			set_destination(rx_msg, NULL);
	}
}

void tern_rx_msg_disown_all(struct tern_active_peer *active)
{
	struct tern_cause cause =
		tern_peer_cause(active->engine, active->peer, TERN_CAUSE_WITHDRAWN);

	tern_list_for_each(link, &active->rx_msgs) {
		struct tern_rx_msg *rx_msg = tern_container_of(link, struct tern_rx_msg, link);
		struct tern_receive *receive = rx_msg->receive;

		if (!receive)
			continue;
		set_destination(rx_msg, NULL);
		tern_receive_silence(receive);
		tern_receive_complete(active->engine, receive, active->origin, &cause);
	}
}

void tern_unexpected_deliver(struct tern_engine *engine, struct tern_unexpected *message,
			     struct tern_receive *receive)
{
	struct tern_rx_msg *rx_msg = message->broken ? NULL : message->rx_msg;
	struct tern_peer *source = message->arrived.source;

	/*
	 * Gaps in the payload so far are copied too; the missing bytes overwrite them on arrival.
	 */
	if (receive && !message->broken)
		tern_iov_write(receive->iov, receive->iov_count, 0, message->payload,
			       rx_msg ? rx_msg->sink.extent : message->envelope.len);
	if (rx_msg) {
		set_destination(rx_msg, receive);
		end_if_arrived(rx_msg);
	} else if (receive && message->broken) {
		struct tern_cause cause =
			tern_peer_cause(engine, message->sender, message->cause.kind);

		cause.detail = message->cause.detail;
		tern_receive_complete(engine, receive, source, &cause);
	} else if (receive) {
		tern_receive_complete(engine, receive, source, NULL);
	}
	free_unexpected(engine, message);
}

static uint32_t claim_hash(const struct tern_engine *engine, const void *context)
{
	return tern_hash_pair((uintptr_t)context, 0, engine->config.seed);
}

static struct tern_unexpected *claim_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_unexpected, claim.link);
}

void tern_unexpected_claim(struct tern_engine *engine, struct tern_unexpected *message,
			   void *context)
{
	tern_match_remove_arrived(&engine->matchers[message->space], &message->arrived);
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

static void drop_if_own(struct tern_engine *engine, struct tern_unexpected *message)
{
	if (message->engine == engine)
		free_unexpected(engine, message);
}

/* It stops at its last, since the inbox may hold many messages of other engines. */
void tern_unexpected_drop_all(struct tern_engine *engine)
{
	struct tern_hash *claimed = &engine->inbox->claimed;

	for (size_t space = 0; space < TERN_SPACES; space++) {
		tern_list_for_each(link,
				   &tern_receive_holder(engine, space)->matchers[space].arrived) {
			if (!engine->unexpected_msgs)
				return;
			drop_if_own(engine, tern_container_of(link, struct tern_unexpected,
							      arrived.in_order));
		}
	}
	for (uint32_t i = 0; engine->unexpected_msgs && i <= claimed->mask; i++)
		tern_list_for_each(link, &claimed->buckets[i])
			drop_if_own(engine, claim_of(link));
}
