/* An engine's life, and the routing of the transport's events to the units that handle them. */
#include "ops/credit.h"
#include "ops/incoming.h"
#include "ops/partner.h"
#include "ops/service.h"
#include "ops/transmit.h"
#include "transport/farewell.h"

#define CACHED_TRANSFERS 1024

/* Just below the wrap, like the transport's counters. */
#define FIRST_TRANSFER_ID (TERN_ID_RETURNING - 16)

static void on_peer_added(struct tern_peer *peer)
{
	tern_credit_reset(NULL, tern_partner_of(peer));
	tern_partner_of(peer)->next_id = FIRST_TRANSFER_ID;
}

static void on_flow_opened(struct tern_flow *flow)
{
	struct tern_session *session = tern_session_of(flow);

	tern_list_init(&session->waiting);
	tern_list_init(&session->started);
	tern_list_init(&session->incoming);
	tern_list_init(&session->services);
	tern_credit_start_session(session);
}

/* A record that starts an operation, which costs its sender credit. */
static enum tern_verdict on_operation(struct tern_session *session,
				      const struct tern_record *record, bool is_message)
{
	uint32_t bytes = is_message ? record->eager_len : 0;
	enum tern_verdict verdict = TERN_TAKEN;

	if (tern_unlikely(!tern_credit_covers(tern_session_partner(session), bytes)))
		return TERN_REJECTED;
	if (tern_likely(!(record->type & TERN_FRAME_WITHDRAWN))) {
		if (!is_message)
			verdict = tern_service_on_record(session, record);
		else if (tern_likely(!tern_session_engine(session)->closing))
			verdict = tern_incoming_on_record(session, record);
	}
	if (tern_likely(verdict != TERN_LATER))
		tern_credit_spend(session, bytes);
	return verdict;
}

static enum tern_verdict on_record(struct tern_flow *flow, const struct tern_frame *frame)
{
	struct tern_session *session = tern_session_of(flow);
	enum tern_record_kind kind = tern_record_kind(frame->type);
	struct tern_record record;
	enum tern_verdict verdict;

	if (tern_unlikely(!tern_record_read(frame, &record)))
		return TERN_REJECTED;
	switch (kind) {
	case TERN_REC_GRANT:
		return tern_transmit_on_grant(session, &record);
	case TERN_REC_REPLY:
		return tern_transmit_on_reply(session, &record);
	case TERN_REC_CREDIT:
	case TERN_REC_RETURN:
		verdict = tern_credit_on_record(session, &record);
		tern_transmit_start_waiting(session);
		return verdict;
	default:
		return on_operation(session, &record, kind <= TERN_REC_LONG);
	}
}

static void on_settled(struct tern_flow *flow, struct tern_out *out)
{
	switch (tern_record_kind(out->type)) {
	case TERN_REC_GRANT:
		tern_incoming_on_settled(out);
		break;
	case TERN_REC_REPLY:
		tern_service_on_settled(out);
		break;
	case TERN_REC_CREDIT:
	case TERN_REC_RETURN:
		tern_credit_top_up(tern_session_of(flow));
		tern_transmit_start_waiting(tern_session_of(flow));
		break;
	default:
		tern_transmit_on_settled(tern_session_of(flow), out);
	}
}

static void on_lost(struct tern_flow *flow, const struct tern_cause *cause,
		    uint64_t unseen_after_ns)
{
	struct tern_session *session = tern_session_of(flow);
	struct tern_engine *engine = tern_session_engine(session);
	struct tern_cause sender_cause = *cause;

	if (engine->config.on_death && tern_cause_is_death(cause->kind))
		engine->config.on_death(engine->config.transport.context, cause);
	/* A peer with a message under way never agrees to retire: its reset means that it gave up.
	 */
	if (cause->kind == TERN_CAUSE_RETIRED)
		sender_cause.kind = TERN_CAUSE_RESET;
	tern_incoming_fail_all(session, &sender_cause, true);
	tern_service_on_lost(session);
	tern_credit_reset(engine, tern_session_partner(session));
	tern_credit_start_session(session);
	TERN_ASSERT(flow->waits == session->transmit_count);
	tern_transmit_on_lost(session, cause, unseen_after_ns);
	tern_incoming_find_room(engine);
}

static void on_pinged(struct tern_flow *flow)
{
	tern_incoming_find_room(tern_session_engine(tern_session_of(flow)));
	tern_credit_top_up(tern_session_of(flow));
}

static void on_resting(struct tern_flow *flow)
{
	struct tern_session *session = tern_session_of(flow);

	TERN_ASSERT(tern_list_empty(&session->waiting) && tern_list_empty(&session->started));
	TERN_ASSERT(tern_list_empty(&session->incoming) && tern_list_empty(&session->services));
	TERN_ASSERT(!session->transmit_count && !session->ungranted_count);
	TERN_ASSERT(!session->last_transfer && tern_out_settled(&session->credit_out));
	tern_credit_on_resting(session);
}

/* No peer has a flow. */
static void trim(struct tern_engine *engine)
{
	TERN_ASSERT(!engine->incomings.in_use && !engine->services.in_use);
	TERN_ASSERT(!engine->transfers.count && !engine->read_copy_bytes);
	TERN_ASSERT(tern_list_empty(&engine->roomless));
	tern_partner_forget_recent(engine);
	tern_pool_trim(&engine->incomings);
	tern_pool_trim(&engine->services);
	tern_spares_trim(&engine->spares);
	tern_hash_trim(&engine->transfers);
	tern_hash_trim(&engine->claimed);
	tern_hash_trim(&engine->posted_contexts.table);
	tern_hash_trim(&engine->transmit_contexts.table);
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++)
		tern_match_trim(&engine->matchers[i]);
	tern_shared_trim(engine->config.shared);
}

static void on_idle(struct tern_transport *transport)
{
	trim(tern_container_of(transport, struct tern_engine, transport));
}

static const struct tern_upper upper = {
	.peer_size = sizeof(struct tern_partner),
	.flow_size = sizeof(struct tern_session),
	.peer_added = on_peer_added,
	.flow_opened = on_flow_opened,
	.record = on_record,
	.bulk = tern_transfer_on_bulk,
	.settled = on_settled,
	.lost = on_lost,
	.pinged = on_pinged,
	.resting = on_resting,
	.went_idle = on_idle,
};

int tern_engine_open(const struct tern_engine_config *config, struct tern_engine **opened)
{
	struct tern_engine *engine = calloc(1, sizeof(*engine));

	if (!engine)
		return -FI_ENOMEM;
	engine->config = *config;
	engine->seed = config->transport.random(config->transport.context);
	tern_transport_init(&engine->transport, &config->transport, &upper);
	tern_credit_init(engine);
	/* Credit is what limits these. */
	tern_pool_init(&engine->incomings, sizeof(struct tern_incoming), CACHED_TRANSFERS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&engine->services, sizeof(struct tern_service), CACHED_TRANSFERS,
		       2 * TERN_ENVELOPE_LIMIT);
	tern_hash_init(&engine->transfers);
	tern_hash_init(&engine->claimed);
	tern_list_init(&engine->roomless);
	tern_contexts_init(&engine->posted_contexts);
	tern_contexts_init(&engine->transmit_contexts);
	for (size_t i = 0; i < TERN_COUNT_OF(engine->matchers); i++)
		tern_match_init(&engine->matchers[i], engine->seed);
	*opened = engine;
	return 0;
}

static void for_each_session(struct tern_engine *engine, void (*visit)(struct tern_session *))
{
	const struct tern_peer_table *peers = &engine->transport.peers;

	for (uint32_t slot = 0; slot < tern_peer_slots(peers); slot++) {
		struct tern_peer *peer = tern_peer_at(peers, slot);

		if (peer && peer->flow)
			visit(tern_session_of(peer->flow));
	}
}

static void withdraw_buffers(struct tern_session *session)
{
	struct tern_cause cause =
		tern_partner_cause(tern_session_partner(session), TERN_CAUSE_WITHDRAWN);

	tern_incoming_fail_all(session, &cause, false);
	tern_service_withdraw_all(session);
	tern_transmit_withdraw_all(session);
}

static void leave_application(struct tern_engine *engine)
{
	engine->closing = true;
	engine->config.caps = 0;
	engine->config.tx_queue = engine->config.rx_queue = NULL;
	memset(engine->config.counters, 0, sizeof(engine->config.counters));
	for_each_session(engine, withdraw_buffers);
	tern_receive_drop_all(engine);
	tern_unexpected_drop_all(engine);
	tern_partner_forget_recent(engine);
}

void tern_engine_shutdown(struct tern_engine *engine)
{
	leave_application(engine);
	tern_farewell_close(&engine->transport);
}

bool tern_engine_closed(const struct tern_engine *engine)
{
	return tern_farewell_closed(&engine->transport);
}

static void abandon(struct tern_session *session)
{
	tern_flow_lose(&session->flow, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
}

void tern_engine_free(struct tern_engine *engine)
{
	leave_application(engine);
	for_each_session(engine, abandon);
	TERN_ASSERT(!engine->unexpected_msgs && !engine->unexpected_bytes);
	tern_credit_assert_balanced(engine);
	tern_transport_fini(&engine->transport);
	trim(engine);
	free(engine);
}

int tern_engine_cancel(struct tern_engine *engine, void *context)
{
	return tern_receive_cancel(engine, context) ? 0 : tern_transmit_cancel(engine, context);
}

void tern_engine_set_counter(struct tern_engine *engine, enum tern_counter_role role,
			     struct tern_counter *counter)
{
	engine->config.counters[role] = counter;
}

void tern_engine_set_min_multi_recv(struct tern_engine *engine, uint64_t bytes)
{
	engine->config.min_multi_recv = bytes;
}

bool tern_engine_progress(struct tern_engine *engine)
{
	return tern_transport_progress(&engine->transport);
}

void tern_engine_flush(struct tern_engine *engine)
{
	tern_transport_flush(&engine->transport);
}

void tern_engine_send_acks(struct tern_engine *engine)
{
	tern_transport_send_acks(&engine->transport);
}

uint64_t tern_engine_due_ns(const struct tern_engine *engine)
{
	return tern_transport_due_ns(&engine->transport);
}

uint64_t tern_engine_last_round_ns(const struct tern_engine *engine)
{
	return engine->transport.round_ns;
}

void tern_engine_stats(const struct tern_engine *engine, struct tern_engine_stats *stats)
{
	*stats = (struct tern_engine_stats){
		.transport = engine->transport.stats,
		.unexpected_msgs = engine->unexpected_msgs,
		.unexpected_bytes = engine->unexpected_bytes,
		.unexpected_peak_bytes = engine->unexpected_peak_bytes,
	};
	stats->transport.peers = engine->transport.peers.count;
	stats->transport.active_peers = engine->transport.timers.count;
}

bool tern_engine_peer_stats(const struct tern_engine *engine, uint32_t *cursor,
			    struct tern_peer_stats *stats)
{
	const struct tern_peer_table *peers = &engine->transport.peers;
	const struct tern_peer *peer = NULL;

	while (!peer && *cursor < tern_peer_slots(peers))
		peer = tern_peer_at(peers, (*cursor)++);
	if (!peer)
		return false;
	*stats = (struct tern_peer_stats){
		.addr = peer->dest.addr,
		.traffic = peer->traffic,
		.rtt_ns = peer->rtt.mean_ns,
		.min_rtt_ns = peer->rtt.min_ns,
		.window_pkts =
			(uint32_t)(peer->flow ? peer->flow->tx.cc.window : peer->resume_window),
		.datagram_size = peer->mtu,
		.connected = tern_peer_connected(peer),
	};
	return true;
}
