/* An engine's life, and the routing of the channels' upcalls to the units that handle them. */
#include "ops/credit.h"
#include "ops/membership.h"
#include "ops/peer.h"
#include "ops/rx_msg.h"
#include "ops/target_op.h"
#include "ops/trigger.h"
#include "ops/tx_op.h"

#define CACHED_PER_POOL 1024

/* Just below the wrap, so that every connection exercises it. */
#define FIRST_TRANSFER_ID (TERN_ID_RETURNING - 16)

static void on_added(void *context, struct tern_channel *channel)
{
	tern_credit_reset(NULL, tern_peer_of(channel));
	tern_peer_of(channel)->next_id = FIRST_TRANSFER_ID;
	tern_peer_of(channel)->listed_at = UINT32_MAX;
}

static void on_removed(void *context, struct tern_channel *channel)
{
	tern_peer_unlist(context, tern_peer_of(channel));
}

static void on_activated(void *context, struct tern_channel *channel)
{
	struct tern_active_peer *active = tern_active_peer_of(channel->active);

	active->engine = context;
	active->engine->idle = false;
	active->peer = tern_peer_of(channel);
	tern_list_init(&active->waiting);
	tern_list_init(&active->started);
	tern_list_init(&active->rx_msgs);
	tern_list_init(&active->target_ops);
	tern_credit_init_active(active);
}

/* A record that starts an operation, which costs its sender credit. */
static enum tern_verdict on_operation(struct tern_active_peer *active,
				      const struct tern_record *record, bool is_message)
{
	uint32_t bytes = is_message ? record->eager_len : 0;
	enum tern_verdict verdict = TERN_TAKEN;

	if (tern_unlikely(!tern_credit_covers(active->peer, bytes)))
		return TERN_REJECTED;
	if (tern_unlikely(!active->origin) && !active->engine->closing &&
	    !tern_peer_find_origin(active))
		return TERN_LATER;
	if (tern_likely(!(record->type & TERN_FRAME_WITHDRAWN))) {
		if (!is_message)
			verdict = tern_target_op_on_record(active, record);
		else if (tern_likely(!active->engine->closing))
			verdict = tern_record_is_collective(record->type)
					  ? tern_membership_on_record(active, record)
					  : tern_rx_msg_on_record(active, record);
	}
	if (tern_likely(verdict != TERN_LATER))
		tern_credit_spend(active, bytes);
	return verdict;
}

static enum tern_verdict on_record(struct tern_active_channel *channel,
				   const struct tern_frame *frame)
{
	struct tern_active_peer *active = tern_active_peer_of(channel);
	enum tern_record_kind kind = tern_record_kind(frame->type);
	struct tern_record record;
	enum tern_verdict verdict;

	if (tern_unlikely(!tern_record_read(frame, &record)))
		return TERN_REJECTED;
	switch (kind) {
	case TERN_REC_GRANT:
		return tern_tx_op_on_grant(active, &record);
	case TERN_REC_REPLY:
		return tern_tx_op_on_reply(active, &record);
	case TERN_REC_CREDIT:
	case TERN_REC_RETURN:
		verdict = tern_credit_on_record(active, &record);
		tern_tx_op_start_waiting(active);
		return verdict;
	default:
		return on_operation(active, &record, kind <= TERN_REC_LONG);
	}
}

static void on_settled(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	switch (tern_record_kind(item->type)) {
	case TERN_REC_GRANT:
		tern_rx_msg_on_settled(item);
		break;
	case TERN_REC_REPLY:
		tern_target_op_on_settled(item);
		break;
	case TERN_REC_CREDIT:
	case TERN_REC_RETURN:
		tern_credit_top_up(tern_active_peer_of(channel));
		tern_tx_op_start_waiting(tern_active_peer_of(channel));
		break;
	default:
		tern_tx_op_on_settled(tern_active_peer_of(channel), item);
	}
}

static void on_lost(struct tern_active_channel *channel, const struct tern_cause *cause,
		    uint64_t unseen_after_ns)
{
	struct tern_active_peer *active = tern_active_peer_of(channel);
	struct tern_engine *engine = active->engine;
	struct tern_cause sender_cause = *cause;

	if (engine->config.on_death && tern_cause_is_death(cause->kind))
		engine->config.on_death(engine->config.context, cause);
	/*
	 * A peer never agrees to retire a connection in mid-message. If one is incomplete, the peer
	 * must have reset the connection, so report that.
	 */
	if (cause->kind == TERN_CAUSE_RETIRED)
		sender_cause.kind = TERN_CAUSE_RESET;
	tern_membership_on_lost(active, cause);
	tern_rx_msg_fail_all(active, &sender_cause, true);
	tern_target_op_on_lost(active);
	tern_peer_forget_origin(active);
	tern_credit_reset(engine, active->peer);
	tern_credit_init_active(active);
	TERN_ASSERT(channel->expected_answers == active->tx_op_count);
	tern_tx_op_on_lost(active, cause, unseen_after_ns);
	tern_rx_msg_retry_buffering(engine);
}

static void on_pinged(struct tern_active_channel *channel)
{
	tern_rx_msg_retry_buffering(tern_active_peer_of(channel)->engine);
	tern_credit_top_up(tern_active_peer_of(channel));
}

static void on_idle(struct tern_active_channel *channel)
{
	struct tern_active_peer *active = tern_active_peer_of(channel);

	TERN_ASSERT(tern_list_empty(&active->waiting) && tern_list_empty(&active->started));
	TERN_ASSERT(tern_list_empty(&active->rx_msgs) && tern_list_empty(&active->target_ops));
	TERN_ASSERT(!active->tx_op_count && !active->ungranted_count);
	TERN_ASSERT(!active->last_sink && tern_tx_item_settled(&active->credit_item));
	tern_peer_forget_origin(active);
	tern_credit_on_idle(active);
}

/* Frees cached memory, once no peer is active. */
static void trim(struct tern_engine *engine)
{
	TERN_ASSERT(!engine->rx_msgs.in_use && !engine->target_ops.in_use);
	TERN_ASSERT(!engine->sinks.count && !engine->read_copy_bytes);
	TERN_ASSERT(tern_list_empty(&engine->unbuffered));
	tern_peer_forget_recent(engine);
	tern_pool_trim(&engine->rx_msgs);
	tern_pool_trim(&engine->target_ops);
	tern_block_cache_trim(&engine->block_cache);
	tern_hash_trim(&engine->sinks);
	tern_hash_trim(&engine->claimed);
	tern_hash_trim(&engine->receive_contexts.table);
	tern_hash_trim(&engine->tx_op_contexts.table);
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++)
		tern_match_trim(&engine->matchers[i]);
	tern_domain_state_trim(engine->config.domain);
}

static void on_all_idle(void *context)
{
	struct tern_engine *engine = context;

	engine->idle = true;
	trim(engine);
	if (engine->inbox != engine)
		trim(engine->inbox);
}

static const struct tern_channel_upcalls upcalls = {
	.user_size = sizeof(struct tern_peer),
	.active_user_size = sizeof(struct tern_active_peer),
	.record = on_record,
	.bulk = tern_rx_sink_on_bulk,
	.locate = tern_rx_sink_locate,
	.settled = on_settled,
	.lost = on_lost,
	.pinged = on_pinged,
	.added = on_added,
	.activated = on_activated,
	.idle = on_idle,
	.removed = on_removed,
	.all_idle = on_all_idle,
};

int tern_engine_open(const struct tern_engine_config *config, struct tern_engine **opened)
{
	struct tern_engine *engine = calloc(1, sizeof(*engine));

	if (!engine)
		return -FI_ENOMEM;
	engine->config = *config;
	engine->inbox = config->inbox ? config->inbox : engine;
	engine->idle = true;
	tern_credit_init(engine);
	/* In practice credit bounds these two, well below the pools' limits. */
	tern_pool_init(&engine->rx_msgs, sizeof(struct tern_rx_msg), CACHED_PER_POOL,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&engine->target_ops, sizeof(struct tern_target_op), CACHED_PER_POOL,
		       2 * TERN_ENVELOPE_LIMIT);
	tern_hash_init(&engine->sinks);
	tern_hash_init(&engine->claimed);
	tern_list_init(&engine->unbuffered);
	tern_contexts_init(&engine->receive_contexts);
	tern_contexts_init(&engine->tx_op_contexts);
	tern_trigger_open(engine);
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++)
		tern_match_init(&engine->matchers[i], engine->config.seed);
	config->channels->ops->attach(config->channels, &upcalls, engine);
	*opened = engine;
	return 0;
}

static void withdraw_buffers(struct tern_active_peer *active)
{
	struct tern_cause cause =
		tern_peer_cause(active->engine, active->peer, TERN_CAUSE_WITHDRAWN);

	tern_rx_msg_fail_all(active, &cause, false);
	tern_target_op_withdraw_all(active);
	tern_tx_op_withdraw_all(active);
	tern_peer_forget_origin(active);
}

static void detach_application(struct tern_engine *engine)
{
	engine->closing = true;
	engine->config.caps = 0;
	engine->config.holds_remote_access = false;
	engine->config.tx_queue = engine->config.rx_queue = NULL;
	memset(engine->config.counters, 0, sizeof(engine->config.counters));
	tern_trigger_drop_all(engine);
	tern_membership_close_all(engine);
	/* The inbox stays open, so its owner must get back the buffers that were being filled. */
	if (engine->inbox != engine)
		engine->config.rx_queue = engine->inbox->config.rx_queue;
	tern_peer_for_each_active(engine, withdraw_buffers);
	engine->config.rx_queue = NULL;
	tern_receive_drop_all(engine);
	tern_unexpected_drop_all(engine);
	tern_peer_forget_recent(engine);
}

void tern_engine_shutdown(struct tern_engine *engine)
{
	detach_application(engine);
	engine->config.channels->ops->shutdown(engine->config.channels);
}

bool tern_engine_closed(const struct tern_engine *engine)
{
	return engine->config.channels->ops->closed(engine->config.channels);
}

void tern_engine_free(struct tern_engine *engine)
{
	detach_application(engine);
	TERN_ASSERT(!engine->unexpected_msgs && !engine->unexpected_bytes);
	tern_credit_assert_balanced(engine);
	engine->config.channels->ops->detach(engine->config.channels);
	trim(engine);
	free(engine);
}

int tern_engine_cancel(struct tern_engine *engine, void *context)
{
	if (tern_trigger_cancel(engine, context) || tern_receive_cancel(engine, context) ||
	    tern_membership_cancel(engine, context))
		return 0;
	return tern_tx_op_cancel(engine, context);
}

void tern_engine_set_counter(struct tern_engine *engine, enum tern_counter_role role,
			     struct tern_counter *counter)
{
	engine->config.counters[role] = counter;
}

void tern_engine_move(struct tern_engine *engine, struct tern_domain_state *domain)
{
	TERN_ASSERT(tern_list_empty(&engine->triggers));
	engine->config.domain = domain;
}

void tern_engine_set_directory(struct tern_engine *inbox, const struct tern_directory *directory,
			       const struct tern_user_ids *user_ids)
{
	inbox->config.directory = directory;
	inbox->config.user_ids = user_ids;
	tern_peer_forget_recent(inbox);
	/* Only posted receives still hold peers, whose indices are those of the old directory. */
	for (size_t i = 0; i < TERN_COUNT_OF(inbox->matchers); i++) {
		tern_list_for_each(link, &inbox->matchers[i].posted) {
			struct tern_peer *source =
				tern_container_of(link, struct tern_posted, in_order)->source;

			if (source)
				source->index_generation = 0;
		}
	}
}

void tern_engine_set_min_multi_recv(struct tern_engine *engine, uint64_t bytes)
{
	engine->config.min_multi_recv = bytes;
}

bool tern_engine_progress(struct tern_engine *engine)
{
	return engine->config.channels->ops->progress(engine->config.channels);
}

void tern_engine_flush(struct tern_engine *engine)
{
	engine->config.channels->ops->flush(engine->config.channels);
}

void tern_engine_send_acks(struct tern_engine *engine)
{
	engine->config.channels->ops->send_acks(engine->config.channels);
}

uint64_t tern_engine_due_ns(const struct tern_engine *engine)
{
	return engine->config.channels->ops->due_ns(engine->config.channels);
}

uint64_t tern_engine_last_round_ns(const struct tern_engine *engine)
{
	return engine->config.channels->round_ns;
}

void tern_engine_stats(const struct tern_engine *engine, struct tern_engine_stats *stats)
{
	*stats = (struct tern_engine_stats){
		.unexpected_msgs = engine->unexpected_msgs,
		.unexpected_bytes = engine->unexpected_bytes,
		.unexpected_peak_bytes = engine->unexpected_peak_bytes,
	};
}
