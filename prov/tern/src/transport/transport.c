#include "transport/transport.h"

#include "transport/channel_ops.h"
#include "transport/dispatch.h"
#include "transport/farewell.h"
#include "transport/handshake.h"
#include "transport/reset.h"
#include "transport/send.h"
#include "transport/timer.h"

#define CACHED_PACKETS 4096

/* A wait in the host that may pass for queueing delay: half of what congestion control allows. */
#define HARMLESS_WAIT_NS (60 * TERN_US)

/* Flows that one flush serves, so that receiving is not kept waiting. */
#define FLUSH_FLOWS 256

/* So many small posts leave without a full batch, for the receiver to work on meanwhile. */
#define HELD_POSTS_MAX 160

/* While the window is shut, posting reads acks each time that this much more has queued. */
#define POLL_EVERY_BYTES (UINT64_C(64) << 10)
/* While it is open, posting full batches reads them this often. */
#define POLL_EVERY_NS (150 * TERN_US)

/* Posting to many peers in a row reads their answers this often, before they overflow the queue. */
#define POLL_EVERY_LONE_POSTS 32
#define CATCH_UP_ROUNDS 64

struct tern_transport *tern_transport_open(const struct tern_transport_config *config)
{
	struct tern_transport *transport = malloc(sizeof(*transport));

	if (!transport)
		return NULL;
	*transport = (struct tern_transport){
		.set.ops = &tern_transport_set_ops,
		.config = *config,
		.epoch = 1,
		.housekeeping_due_ns = TERN_NEVER,
		.sweep_due_ns = TERN_NEVER,
	};
	transport->conns.seed = config->random(config->context);
	transport->incarnation = config->random(config->context);
	transport->born_ns = tern_transport_clock(transport);
	tern_list_init(&transport->ready);
	tern_list_init(&transport->doomed);
	tern_list_init(&transport->delayed_acks);
	tern_list_init(&transport->offers);
	tern_pool_init(&transport->packets, sizeof(struct tern_packet), CACHED_PACKETS, UINT32_MAX);
	tern_auth_init(&transport->auth, config->key, config->key_len);
	transport->config.key = NULL;
	return transport;
}

void tern_transport_close(struct tern_transport *transport)
{
	TERN_ASSERT(!transport->conns.count);
	tern_auth_wipe(&transport->auth);
	free(transport);
}

struct tern_channel_set *tern_transport_channels(struct tern_transport *transport)
{
	return &transport->set;
}

void tern_transport_abort(struct tern_transport *transport)
{
	for (uint32_t slot = 0; slot < tern_conn_slots(&transport->conns); slot++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, slot);

		if (conn && tern_conn_flow(conn))
			tern_flow_lose(tern_conn_flow(conn), TERN_CAUSE_PEER_CLOSED, 0,
				       TERN_MOVE_NONE);
	}
	tern_handshake_expire(transport, TERN_NEVER);
	for (uint32_t slot = 0; slot < tern_conn_slots(&transport->conns); slot++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, slot);

		if (!conn)
			continue;
		conn->state = TERN_CONN_UNCONNECTED;
		conn->channel.refs = 0;
		if (tern_conn_flow(conn))
			tern_flow_close(tern_conn_flow(conn));
		else
			tern_transport_reap(transport, conn);
	}
	TERN_ASSERT(!transport->packets.in_use && !transport->held_bytes);
	for (size_t kind = 0; kind < TERN_OVERDUE_KINDS; kind++)
		TERN_ASSERT(!transport->overdue_flows[kind]);
}

struct tern_conn *tern_transport_conn(struct tern_transport *transport,
				      const struct tern_addr *addr)
{
	struct tern_conn *conn = tern_conn_find(&transport->conns, addr);

	if (!conn && (conn = tern_conn_add(&transport->conns, addr)))
		transport->upcalls->added(transport->upcall_context, &conn->channel);
	return conn;
}

void tern_transport_reap(struct tern_transport *transport, struct tern_conn *conn)
{
	struct tern_link *link = transport->config.link;

	if (conn->state != TERN_CONN_UNCONNECTED || tern_conn_flow(conn) || conn->offers ||
	    conn->channel.refs)
		return;
	transport->upcalls->removed(transport->upcall_context, &conn->channel);
	if (transport->config.on_forgotten) {
		struct tern_peer_stats stats;
		uint32_t cursor = conn->channel.slot;

		tern_transport_peer_stats(transport, &cursor, &stats);
		transport->config.on_forgotten(transport->config.context, &stats);
	}
	link->ops->forget(link, &conn->dest);
	tern_conn_remove(&transport->conns, conn);
}

/*
 * Each ready flow gets one turn, and goes to the back if it has more. posting, unless it is NULL,
 * is a flow that the application is still filling.
 */
static void serve_ready(struct tern_transport *transport, const struct tern_flow *posting)
{
	struct tern_list *last = transport->ready.prev;

	transport->blocked = false;
	for (int i = 0; i < FLUSH_FLOWS && !tern_list_empty(&transport->ready); i++) {
		struct tern_list *link = transport->ready.next;
		struct tern_flow *flow = tern_container_of(link, struct tern_flow, ready_link);

		tern_send_flow(flow, flow == posting);
		if (link == last || transport->blocked)
			break;
	}
}

static void keep_house(struct tern_transport *transport)
{
	uint64_t offer_due_ns = tern_handshake_expire(transport, transport->backlog.read_until_ns);

	tern_farewell_sweep(transport);
	transport->housekeeping_due_ns = tern_min(offer_due_ns, transport->sweep_due_ns);
}

static bool run_round(struct tern_transport *transport, const struct tern_flow *posting)
{
	struct tern_link *link = transport->config.link;
	uint64_t now_ns = tern_transport_clock(transport);
	struct tern_rx_batch batch;

	transport->round_ns = now_ns;
	transport->lone_posts = 0;
	link->ops->receive(link, now_ns, &batch);
	/* Preempted since the first reading, we would take a round trip for shorter than it was. */
	if (batch.count)
		now_ns = tern_transport_clock(transport);
	transport->waits_unknown =
		link->hides_waits && now_ns - transport->drained_ns > HARMLESS_WAIT_NS;
	if (batch.drained)
		transport->drained_ns = now_ns;
	for (uint32_t i = 0; i < batch.count; i++)
		tern_dispatch(transport, &batch.items[i]);
	if (tern_unlikely(!tern_list_empty(&transport->doomed)))
		tern_reset_settle(transport, &batch);

	tern_backlog_on_batch(&transport->backlog, link, &batch, transport->round_ns, now_ns);
	if (tern_heap_due_ns(&transport->timers) <= transport->backlog.read_until_ns)
		tern_timer_run(transport);
	if (tern_unlikely(transport->housekeeping_due_ns <= transport->backlog.read_until_ns))
		keep_house(transport);
	if (!tern_list_empty(&transport->ready))
		serve_ready(transport, posting);
	return batch.count;
}

bool tern_transport_progress(struct tern_transport *transport)
{
	transport->epoch++;
	return run_round(transport, NULL);
}

void tern_transport_flush(struct tern_transport *transport)
{
	transport->epoch++;
	if (!tern_list_empty(&transport->ready))
		serve_ready(transport, NULL);
}

static void catch_up(struct tern_transport *transport)
{
	for (int i = 0; i < CATCH_UP_ROUNDS; i++) {
		run_round(transport, NULL);
		if (transport->backlog.read_until_ns == transport->round_ns)
			return;
	}
}

void tern_transport_post(struct tern_flow *flow, bool more_follows)
{
	struct tern_transport *transport = flow->transport;
	struct tern_flow_tx *tx = &flow->tx;

	if (!more_follows && tx->lone_epoch != transport->epoch) {
		tx->lone_epoch = transport->epoch;
		tern_send_flow(flow, false);
		if (tern_unlikely(++transport->lone_posts >= POLL_EVERY_LONE_POSTS))
			catch_up(transport);
		return;
	}
	if (tx->queued_bytes < TERN_BATCH_BYTES) {
		tx->polled_at_bytes = 0;
		if (++tx->held_posts >= HELD_POSTS_MAX)
			tern_send_flow(flow, false);
		return;
	}
	if (tx->queued_bytes < tx->polled_at_bytes + POLL_EVERY_BYTES && tx->polled_at_bytes)
		return;
	tern_send_flow(flow, true);
	tx->polled_at_bytes = 0;
	if (tx->queued_bytes >= TERN_BATCH_BYTES)
		tx->polled_at_bytes = tx->queued_bytes;
	/* An application that only posts would never see its window open, or repair a loss. */
	if (tx->polled_at_bytes || transport->now_ns - transport->round_ns > POLL_EVERY_NS)
		run_round(transport, flow);
}

void tern_transport_send_acks(struct tern_transport *transport)
{
	while (!tern_list_empty(&transport->delayed_acks)) {
		struct tern_flow *flow =
			tern_container_of(tern_list_shift(&transport->delayed_acks),
					  struct tern_flow, rx.delayed_link);

		if (flow->rx.ack_due_ns != TERN_NEVER)
			tern_flow_owe(flow, TERN_OWE_ACK);
	}
	for (uint32_t served = 0; served < transport->timers.count; served += FLUSH_FLOWS) {
		tern_transport_flush(transport);
		if (tern_list_empty(&transport->ready) || transport->blocked)
			return;
	}
}

uint64_t tern_transport_due_ns(const struct tern_transport *transport)
{
	const struct tern_link *link = transport->config.link;
	uint64_t retry_ns = link->stalled ? TERN_STALLED_RETRY_NS : TERN_RETRY_NS;
	uint64_t due_ns =
		tern_min(tern_heap_due_ns(&transport->timers), transport->housekeeping_due_ns);
	bool ready = !tern_list_empty(&transport->ready);

	if ((ready && !transport->blocked) || !tern_list_empty(&transport->doomed))
		return 0;
	if (tern_unlikely(link->recovery_ns))
		due_ns = tern_min(due_ns, link->recovery_ns);
	if (ready || link->backlogged)
		return tern_min(due_ns, transport->now_ns + retry_ns);
	return due_ns;
}
