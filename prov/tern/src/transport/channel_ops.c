/* A connection serves as a channel, and its active state as the active channel. */
#include "transport/channel_ops.h"

#include "transport/close.h"
#include "transport/handshake.h"
#include "transport/lifecycle.h"
#include "transport/liveness.h"
#include "transport/pack.h"
#include "transport/round.h"

_Static_assert(TERN_HEADER_SIZE + TERN_FRAME_HEAD_SIZE + TERN_RECORD_HEAD_MAX + TERN_TRAILER_MAX <=
		       TERN_DATAGRAM_MIN,
	       "a record's head fits the smallest datagram");
_Static_assert(TERN_FRAME_BULK < TERN_FIRST_RECORD_TYPE, "records have frame types of their own");
_Static_assert(TERN_IS_LAST_MEMBER(struct tern_conn, channel) &&
		       TERN_IS_LAST_MEMBER(struct tern_active_conn, channel),
	       "the user's state follows each channel directly");

static struct tern_transport *transport_of(const struct tern_channel_set *set)
{
	return tern_container_of(set, struct tern_transport, set);
}

static struct tern_conn *conn_of(const struct tern_channel *channel)
{
	return tern_container_of(channel, struct tern_conn, channel);
}

static void queue(struct tern_active_channel *channel, struct tern_tx_item *item, bool urgent)
{
	struct tern_active_conn *active = tern_active_of(channel);

	tern_pack_queue(active, item, urgent);
	if (tern_unlikely(active->conn->state == TERN_CONN_UNCONNECTED))
		tern_handshake_connect(active);
}

static void unqueue(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	tern_pack_unqueue(tern_active_of(channel), item);
}

static void grant(struct tern_active_channel *channel, struct tern_tx_item *item, uint64_t limit)
{
	tern_pack_set_limit(tern_active_of(channel), item, limit);
}

/* Packets are built from the item each time that they are sent, so the flag is enough. */
static void withdraw(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	item->withdrawn = true;
}

static void post(struct tern_active_channel *channel, struct tern_tx_item *item, bool more_follows)
{
	if (tern_likely(item))
		queue(channel, item, false);
	tern_round_post(tern_active_of(channel), more_follows);
}

static void check_alive(struct tern_active_channel *channel)
{
	tern_liveness_check(tern_active_of(channel));
}

static uint64_t queued_bytes(const struct tern_active_channel *channel)
{
	return tern_active_of(channel)->pack.queued_bytes;
}

const struct tern_channel_ops tern_transport_channel_ops = {
	.queue = queue,
	.unqueue = unqueue,
	.grant = grant,
	.withdraw = withdraw,
	.post = post,
	.check_alive = check_alive,
	.queued_bytes = queued_bytes,
};

static void attach(struct tern_channel_set *set, const struct tern_channel_upcalls *upcalls,
		   void *context)
{
	struct tern_transport *transport = transport_of(set);

	transport->upcalls = upcalls;
	transport->upcall_context = context;
	transport->conns.conn_size = sizeof(struct tern_conn) + upcalls->user_size;
}

static void detach(struct tern_channel_set *set)
{
	tern_lifecycle_abort_all(transport_of(set));
}

static struct tern_channel *get(struct tern_channel_set *set, const struct tern_addr *addr)
{
	struct tern_conn *conn = tern_lifecycle_conn(transport_of(set), addr);

	return conn ? &conn->channel : NULL;
}

static uint32_t slot_count(const struct tern_channel_set *set)
{
	return tern_conn_slots(&transport_of(set)->conns);
}

static struct tern_channel *at(const struct tern_channel_set *set, uint32_t slot)
{
	struct tern_conn *conn = tern_conn_at(&transport_of(set)->conns, slot);

	return conn ? &conn->channel : NULL;
}

const struct tern_addr *tern_transport_address(const struct tern_channel *channel)
{
	return &conn_of(channel)->path_info.dest.addr;
}

unsigned int tern_transport_status(const struct tern_channel *channel)
{
	const struct tern_conn *conn = conn_of(channel);

	return (tern_conn_connected(conn) ? TERN_CHANNEL_CONNECTED : 0) |
	       (conn->state == TERN_CONN_CONNECTED ? TERN_CHANNEL_OPEN : 0) |
	       (conn->features & TERN_FEATURE_MATCH_GRANT ? TERN_CHANNEL_MATCH_GRANT : 0) |
	       (conn->features & TERN_FEATURE_COLLECTIVES ? TERN_CHANNEL_COLLECTIVES : 0) |
	       conn->context_index << TERN_CHANNEL_CONTEXT_SHIFT;
}

static struct tern_active_channel *activate(struct tern_channel_set *set,
					    struct tern_channel *channel)
{
	tern_lifecycle_activate(transport_of(set), conn_of(channel));
	return channel->active;
}

static void unreferenced(struct tern_channel_set *set, struct tern_channel *channel)
{
	tern_lifecycle_free_if_unused(transport_of(set), conn_of(channel));
}

static bool reserve(struct tern_channel_set *set, uint32_t records)
{
	return tern_pool_prefill(&transport_of(set)->packets, records);
}

static uint64_t now_ns(const struct tern_channel_set *set)
{
	return transport_of(set)->now_ns;
}

static bool progress(struct tern_channel_set *set)
{
	return tern_round_progress(transport_of(set));
}

static void flush(struct tern_channel_set *set)
{
	tern_round_flush(transport_of(set));
}

static void send_acks(struct tern_channel_set *set)
{
	tern_round_send_acks(transport_of(set));
}

static uint64_t due_ns(const struct tern_channel_set *set)
{
	return tern_round_due_ns(transport_of(set));
}

static void start_shutdown(struct tern_channel_set *set)
{
	tern_close_start(transport_of(set));
}

static bool closed(const struct tern_channel_set *set)
{
	return tern_close_done(transport_of(set));
}

const struct tern_channel_set_ops tern_transport_set_ops = {
	.attach = attach,
	.detach = detach,
	.get = get,
	.slot_count = slot_count,
	.at = at,
	.address = tern_transport_address,
	.status = tern_transport_status,
	.activate = activate,
	.unreferenced = unreferenced,
	.reserve = reserve,
	.now_ns = now_ns,
	.progress = progress,
	.flush = flush,
	.send_acks = send_acks,
	.due_ns = due_ns,
	.shutdown = start_shutdown,
	.closed = closed,
};
