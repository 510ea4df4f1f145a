#include "transport/lifecycle.h"

#include "transport/fragment.h"
#include "transport/keepalive.h"
#include "transport/liveness.h"
#include "transport/mtu.h"
#include "transport/multipath.h"
#include "transport/seal.h"
#include "transport/sent.h"
#include "transport/sequence.h"
#include "transport/shortcut.h"

/*
 * Until the peer advertises a window, we may be one of many senders that start at once. A new
 * connection assumes a small one. An idle one keeps the last, up to a part of a default buffer.
 */
#define FIRST_ADVERTISED_KIB 6
#define KEPT_ADVERTISED_MAX_KIB 48

#define KEEP_ACTIVE_NS (50 * TERN_MS)
/* A new connection has learnt nothing worth keeping, and thousands may start at once. */
#define KEEP_NEW_ACTIVE_NS (4 * TERN_MS)

struct tern_conn *tern_lifecycle_conn(struct tern_transport *transport,
				      const struct tern_addr *addr)
{
	struct tern_conn *conn = tern_conn_find(&transport->conns, addr);

	if (!conn && (conn = tern_conn_add(&transport->conns, addr)))
		transport->upcalls->added(transport->upcall_context, &conn->channel);
	return conn;
}

void tern_lifecycle_free_if_unused(struct tern_transport *transport, struct tern_conn *conn)
{
	struct tern_link *link = transport->config.link;

	if (conn->state != TERN_CONN_UNCONNECTED || tern_conn_active(conn) || conn->offers ||
	    conn->channel.refs)
		return;
	transport->upcalls->removed(transport->upcall_context, &conn->channel);
	if (transport->config.on_forgotten) {
		struct tern_peer_stats stats;
		uint32_t cursor = conn->channel.slot;

		tern_transport_peer_stats(transport, &cursor, &stats);
		transport->config.on_forgotten(transport->config.context, &stats);
	}
	tern_multipath_forget(transport, conn);
	link->ops->forget(link, &conn->path_info.dest);
	tern_conn_remove(&transport->conns, conn);
}

/* Initialises all but the timer and the channel, which outlive a lost connection. */
static void init(struct tern_active_conn *active, struct tern_transport *transport,
		 struct tern_conn *conn)
{
	struct tern_heap_node timer = active->schedule.timer;

	memset(active, 0, offsetof(struct tern_active_conn, channel));
	active->transport = transport;
	active->conn = conn;
	active->schedule.timer = timer;
	active->loss.advertised_bytes = tern_max(conn->advertised_kib, FIRST_ADVERTISED_KIB) << 10;
	active->ack.due_ns = TERN_NEVER;
	tern_list_init(&active->schedule.link);
	tern_list_init(&active->pack.urgent);
	tern_list_init(&active->pack.records);
	tern_list_init(&active->pack.short_bulk);
	tern_list_init(&active->pack.long_bulk);
	tern_list_init(&active->sent.lost);
	tern_list_init(&active->sent.refused);
	tern_list_init(&active->sequence.held);
	tern_list_init(&active->fragment.reassemblies);
	tern_list_init(&active->ack.link);
	tern_list_init(&active->reset.link);
	active->keepalive.first_mark = tern_keepalive_mark(conn);
	tern_multipath_start(active);
	tern_liveness_expect_answer(active);
}

static void release(struct tern_active_conn *active)
{
	tern_seal_clear(active);
	tern_sent_clear(active);
	tern_sequence_clear(active);
	tern_fragment_clear(active);
	tern_list_remove(&active->schedule.link);
	tern_list_remove(&active->reset.link);
	tern_list_remove(&active->ack.link);
	tern_retry_not_overdue(active);
}

uint64_t tern_lifecycle_keep_active_ns(const struct tern_transport *transport,
				       const struct tern_conn *conn)
{
	return tern_min(tern_conn_is_new(conn) ? KEEP_NEW_ACTIVE_NS : KEEP_ACTIVE_NS,
			tern_retry_longest_ns(transport));
}

struct tern_active_conn *tern_lifecycle_activate(struct tern_transport *transport,
						 struct tern_conn *conn)
{
	struct tern_active_conn *active =
		calloc(1, sizeof(*active) + transport->upcalls->active_user_size);

	if (!active)
		return NULL;
	if (!tern_heap_insert(&transport->timers, &active->schedule.timer,
			      tern_transport_clock(transport) +
				      tern_lifecycle_keep_active_ns(transport, conn))) {
		free(active);
		return NULL;
	}
	init(active, transport, conn);
	tern_multipath_unpark(active);
	active->channel.ops = transport->channel_ops;
	conn->channel.active = &active->channel;
	TERN_TELL_SHORTCUT(active, activated);
	transport->upcalls->activated(transport->upcall_context, &conn->channel);
	return active;
}

void tern_lifecycle_deactivate(struct tern_active_conn *active)
{
	struct tern_transport *transport = active->transport;
	struct tern_conn *conn = active->conn;

	release(active);
	tern_heap_remove(&transport->timers, &active->schedule.timer);
	tern_multipath_park(active);
	conn->advertised_kib =
		tern_min(active->loss.advertised_bytes >> 10, KEPT_ADVERTISED_MAX_KIB);
	if (!tern_keepalive_only(active))
		conn->idle_since_ms = transport->now_ns / TERN_MS;
	conn->channel.active = NULL;
	free(active);
	tern_lifecycle_free_if_unused(transport, conn);
	if (tern_transport_idle(transport)) {
		tern_pool_trim(&transport->packets);
		transport->upcalls->all_idle(transport->upcall_context);
	}
}

void tern_lifecycle_begin(struct tern_active_conn *active, enum tern_conn_state state)
{
	active->conn->state = state;
	tern_liveness_ask(active);
}

static void enter_connected(struct tern_active_conn *active, uint8_t obsolete_control)
{
	active->conn->state = TERN_CONN_CONNECTED;
	tern_schedule_cancel(active, obsolete_control);
	tern_liveness_expect_answer(active);
	tern_schedule_send(active);
}

void tern_lifecycle_establish(struct tern_active_conn *active,
			      const struct tern_conn_params *params, struct tern_session *session)
{
	struct tern_conn *conn = active->conn;
	struct tern_path *path = &active->path;

	conn->local_id = params->local_id;
	conn->remote_id = params->remote_id;
	conn->incarnation = params->incarnation;
	conn->features = params->features;
	conn->context_index = params->context_index;
	conn->path_info.dest.local = params->alias;
	conn->encrypted = params->cipher;
	if (conn->encrypted) {
		*tern_conn_session(&active->transport->conns, conn) = *session;
		tern_session_wipe(session);
	}
	conn->cipher = params->cipher;
	conn->trailer_size = conn->encrypted ? TERN_SEAL_SIZE : 0;
	conn->unconfirmed = conn->on_shortcut = false;
	conn->tx_seq = conn->rx_seq = TERN_FIRST_SEQ;
	conn->tx_order = conn->rx_order = TERN_FIRST_ORDER;
	conn->retire_attempt = conn->retire_refused = 0;
	tern_mtu_start(path, tern_min(params->max_datagram, path->link->max_datagram));
	active->transport->stats.connects++;
	tern_keepalive_start(active->transport, conn, params->behind_firewall);
	tern_liveness_forget_port_closed(active);
	enter_connected(active, TERN_PENDING_ALL);
	TERN_TELL_SHORTCUT(active, connected, conn->local_id, conn->remote_id);
}

void tern_lifecycle_resume(struct tern_active_conn *active)
{
	enter_connected(active, TERN_PENDING_PROBE);
}

static void disconnect(struct tern_transport *transport, struct tern_conn *conn)
{
	conn->state = TERN_CONN_UNCONNECTED;
	if (conn->encrypted)
		tern_session_wipe(tern_conn_session(&transport->conns, conn));
	conn->encrypted = false;
}

void tern_lifecycle_lose(struct tern_active_conn *active, enum tern_cause_kind kind,
			 uint32_t detail, uint64_t unseen_after_ns)
{
	struct tern_transport *transport = active->transport;
	struct tern_conn *conn = active->conn;
	struct tern_cause cause = { kind, detail, conn->path_info.dest.addr };

	TERN_TELL_SHORTCUT(active, ending);
	/* A late response must not complete an attempt that has already been reported as failed. */
	if (conn->state == TERN_CONN_CONNECTING)
		tern_offer_discard_spare_id(conn);
	disconnect(transport, conn);
	conn->path_info.resume_window = 0;
	conn->advertised_kib = 0;
	conn->path_info.rtt = (struct tern_rtt){ 0 };
	release(active);
	tern_multipath_clear(active);
	init(active, transport, conn);
	tern_schedule_timer(active, transport->now_ns);
	if (tern_cause_is_death(kind))
		transport->stats.deaths++;
	transport->upcalls->lost(&active->channel, &cause, unseen_after_ns);
}

void tern_lifecycle_abort_all(struct tern_transport *transport)
{
	for (uint32_t slot = 0; slot < tern_conn_slots(&transport->conns); slot++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, slot);

		if (conn && tern_conn_active(conn))
			tern_lifecycle_lose(tern_conn_active(conn), TERN_CAUSE_PEER_CLOSED, 0,
					    TERN_MOVE_NONE);
	}
	tern_lifecycle_expire_offers(transport, TERN_NEVER);
	for (uint32_t slot = 0; slot < tern_conn_slots(&transport->conns); slot++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, slot);

		if (!conn)
			continue;
		disconnect(transport, conn);
		conn->channel.refs = 0;
		if (tern_conn_active(conn))
			tern_lifecycle_deactivate(tern_conn_active(conn));
		else
			tern_lifecycle_free_if_unused(transport, conn);
	}
	TERN_ASSERT(!transport->packets.in_use && !transport->held_bytes);
	for (size_t kind = 0; kind < TERN_OVERDUE_KINDS; kind++)
		TERN_ASSERT(!transport->overdue_conns[kind]);
}

uint64_t tern_lifecycle_expire_offers(struct tern_transport *transport, uint64_t until_ns)
{
	while (!tern_list_empty(&transport->offers)) {
		struct tern_offer *offer =
			tern_list_first(&transport->offers, struct tern_offer, link);
		struct tern_conn *conn = offer->conn;

		if (offer->expires_ns > until_ns)
			return offer->expires_ns;
		tern_offer_drop(transport, offer);
		tern_lifecycle_free_if_unused(transport, conn);
	}
	return TERN_NEVER;
}
