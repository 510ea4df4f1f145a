/*
 * A trivial channel, linked in place of the transport to show that ops/ needs nothing but
 * channel.h. A sender's progress call makes the receiver's upcalls directly. There are no packets,
 * acks or faults, and a process that ends tells its peers at once.
 */
#include <stdlib.h>

#include "sim/process.h"
#include "util/iov.h"

#define HOSTS_MAX 128
#define FRAME_BYTES 4096
#define FRAMES_PER_ROUND 8 /* so that tests can act in mid-transfer */
#define ROUND_NS TERN_US

struct conn {
	struct tern_transport *set;
	struct sim_host *host;
	bool connected;
	enum tern_cause_kind lost; /* to be reported in the next round */
	struct tern_channel channel;
};

struct sender {
	struct conn *conn;
	struct tern_list queue;
	struct tern_active_channel channel;
};

struct tern_transport {
	struct tern_channel_set base;
	struct tern_transport_config config;
	const struct tern_channel_upcalls *upcalls;
	void *context;
	struct conn *conns[HOSTS_MAX]; /* by the peer's host */
	struct tern_transport_stats stats;
	uint64_t linger_until_ns; /* 0 unless closing */
};

static struct tern_transport *set_of(const struct tern_channel_set *base)
{
	return tern_container_of(base, struct tern_transport, base);
}

static struct conn *conn_of(const struct tern_channel *channel)
{
	return tern_container_of(channel, struct conn, channel);
}

static struct sender *sender_of(const struct tern_active_channel *channel)
{
	return tern_container_of(channel, struct sender, channel);
}

static uint64_t now_ns(const struct tern_channel_set *base)
{
	return set_of(base)->config.now_ns(set_of(base)->config.context);
}

static void queue(struct tern_active_channel *channel, struct tern_tx_item *item, bool urgent)
{
	tern_list_append(&sender_of(channel)->queue, &item->link);
}

static void unqueue(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	tern_list_remove(&item->link);
}

static void grant(struct tern_active_channel *channel, struct tern_tx_item *item, uint64_t limit)
{
	tern_list_remove(&item->link);
	item->limit = tern_max(limit, item->sent);
	if (item->sent < item->limit)
		queue(channel, item, false);
}

static void withdraw(struct tern_active_channel *channel, struct tern_tx_item *item)
{
	item->withdrawn = true;
}

/* Everything leaves in the next round. */
static void post(struct tern_active_channel *channel, struct tern_tx_item *item, bool more_follows)
{
	if (item)
		queue(channel, item, false);
}

/* A connected peer is alive, or it would have told us. */
static void check_alive(struct tern_active_channel *channel)
{
}

static uint64_t queued_bytes(const struct tern_active_channel *channel)
{
	uint64_t bytes = 0;

	tern_list_for_each(link, &sender_of(channel)->queue) {
		const struct tern_tx_item *item =
			tern_container_of(link, struct tern_tx_item, link);

		bytes += item->limit - item->sent;
	}
	return bytes;
}

static const struct tern_channel_ops channel_ops = {
	queue, unqueue, grant, withdraw, post, check_alive, queued_bytes,
};

static struct tern_channel *get(struct tern_channel_set *base, const struct tern_addr *addr)
{
	struct tern_transport *set = set_of(base);
	struct sim_host *host = sim_host_named(addr);
	struct conn *conn;

	SIM_CHECK(host->index < HOSTS_MAX, "too many hosts");
	if (set->conns[host->index])
		return &set->conns[host->index]->channel;
	conn = calloc(1, sizeof(*conn) + set->upcalls->user_size);
	SIM_CHECK(conn, "out of memory");
	*conn = (struct conn){ set, host, .channel.slot = host->index };
	set->conns[host->index] = conn;
	set->stats.peers++;
	set->upcalls->added(set->context, &conn->channel);
	return &conn->channel;
}

static struct tern_active_channel *activate(struct tern_channel_set *base,
					    struct tern_channel *channel)
{
	struct tern_transport *set = set_of(base);
	struct sender *sender = calloc(1, sizeof(*sender) + set->upcalls->active_user_size);

	SIM_CHECK(sender, "out of memory");
	sender->conn = conn_of(channel);
	sender->channel.ops = &channel_ops;
	tern_list_init(&sender->queue);
	channel->active = &sender->channel;
	set->stats.active_peers++;
	set->upcalls->activated(set->context, channel);
	return channel->active;
}

static void deactivate(struct conn *conn)
{
	free(sender_of(conn->channel.active));
	conn->channel.active = NULL;
	if (!--conn->set->stats.active_peers)
		conn->set->upcalls->all_idle(conn->set->context);
}

static void lose(struct conn *conn, enum tern_cause_kind kind)
{
	struct tern_active_channel *channel =
		tern_channel_activate(&conn->set->base, &conn->channel);
	struct tern_cause cause = { .kind = kind, .peer = conn->host->addr };

	conn->connected = false;
	conn->lost = TERN_CAUSE_NONE;
	tern_list_init(&sender_of(channel)->queue);
	conn->set->upcalls->lost(channel, &cause, TERN_MOVE_NONE);
}

/* The other end, whose process is woken to see what we do to it. NULL if there is no process. */
static struct conn *other_end(const struct conn *conn)
{
	struct sim_process *process = sim_process_on(conn->host);

	if (!process)
		return NULL;
	sim_schedule(&process->wake, sim_now_ns);
	return conn_of(get(&process->transport->base, &conn->set->config.link->name));
}

/* Hands the item's next frame to the receiver. False if that has no room for it. */
static bool deliver(struct conn *to, struct tern_tx_item *item, uint64_t sent_ns)
{
	struct tern_active_channel *channel = tern_channel_activate(&to->set->base, &to->channel);
	uint32_t len = item->withdrawn ? 0 : tern_min(item->limit - item->sent, FRAME_BYTES);
	uint8_t body[TERN_RECORD_HEAD_MAX + FRAME_BYTES], *payload = body + item->head_len;
	enum tern_verdict verdict;

	if (len)
		tern_iov_read(payload, item->iov, item->iov_count, item->sent, len);
	if (item->first_sent_ns == TERN_NEVER) {
		struct tern_frame frame = { item->type |
						    (item->withdrawn ? TERN_FRAME_WITHDRAWN : 0),
					    item->head_len + len, body };

		memcpy(body, item->head, item->head_len);
		verdict = to->set->upcalls->record(channel, &frame);
		if (verdict == TERN_LATER)
			return false;
		item->first_sent_ns = sent_ns;
	} else {
		struct tern_bulk bulk = { item->id, item->sent, payload, len, item->withdrawn };

		verdict = to->set->upcalls->bulk(channel, &bulk);
	}
	to->set->stats.drops[TERN_DROP_BAD_FRAME] += verdict == TERN_REJECTED;
	item->sent = item->withdrawn ? item->limit : item->sent + len;
	sim_network.sent_bytes += len;
	return true;
}

static void send_some(struct sender *sender)
{
	struct conn *conn = sender->conn, *to = other_end(conn);

	if (!to) {
		lose(conn, TERN_CAUSE_TIMED_OUT);
		return;
	}
	if (to->lost)
		return;
	conn->set->stats.connects += !conn->connected;
	conn->connected = to->connected = true;
	for (int i = 0; i < FRAMES_PER_ROUND && !tern_list_empty(&sender->queue); i++) {
		struct tern_tx_item *item =
			tern_list_first(&sender->queue, struct tern_tx_item, link);

		if (!deliver(to, item, conn->set->base.round_ns))
			break;
		tern_list_remove(&item->link);
		if (item->sent < item->limit)
			tern_list_append(&sender->queue, &item->link);
		else
			conn->set->upcalls->settled(&sender->channel, item);
	}
	/* The ledger must see the receiver's completions before those that they cause here. */
	if (to != conn && sim_process_on(conn->host)->life == SIM_RUNNING)
		sim_process_poll(sim_process_on(conn->host));
}

static bool has_queued(const struct conn *conn)
{
	return conn->channel.active && !tern_list_empty(&sender_of(conn->channel.active)->queue);
}

static bool may_deactivate(const struct conn *conn)
{
	return conn->channel.active && !has_queued(conn) && !conn->channel.active->expected_answers;
}

static bool progress(struct tern_channel_set *base)
{
	struct tern_transport *set = set_of(base);

	set->base.round_ns = now_ns(base);
	for (size_t i = 0; i < HOSTS_MAX; i++) {
		struct conn *conn = set->conns[i];

		if (!conn)
			continue;
		if (conn->lost) {
			lose(conn, conn->lost);
		} else if (has_queued(conn)) {
			send_some(sender_of(conn->channel.active));
		} else if (may_deactivate(conn)) {
			set->upcalls->idle(conn->channel.active);
			if (may_deactivate(conn))
				deactivate(conn);
		}
	}
	return false;
}

static uint64_t due_ns(const struct tern_channel_set *base)
{
	const struct tern_transport *set = set_of(base);

	for (size_t i = 0; i < HOSTS_MAX; i++) {
		const struct conn *conn = set->conns[i];

		if (conn && (conn->lost || has_queued(conn) || may_deactivate(conn)))
			return set->base.round_ns + ROUND_NS;
	}
	return set->linger_until_ns ? set->linger_until_ns : TERN_NEVER;
}

static void attach(struct tern_channel_set *base, const struct tern_channel_upcalls *upcalls,
		   void *context)
{
	set_of(base)->upcalls = upcalls;
	set_of(base)->context = context;
}

static void detach(struct tern_channel_set *base)
{
	struct tern_transport *set = set_of(base);

	for (size_t i = 0; i < HOSTS_MAX; i++) {
		struct conn *conn = set->conns[i];

		if (!conn)
			continue;
		if (conn->connected && !conn->lost)
			other_end(conn)->lost = set->linger_until_ns ? TERN_CAUSE_PEER_CLOSED
								     : TERN_CAUSE_TIMED_OUT;
		lose(conn, TERN_CAUSE_PEER_CLOSED);
		deactivate(conn);
		set->upcalls->removed(set->context, &conn->channel);
		set->conns[i] = NULL;
		free(conn);
	}
}

static uint32_t slot_count(const struct tern_channel_set *base)
{
	return HOSTS_MAX;
}

static struct tern_channel *at(const struct tern_channel_set *base, uint32_t slot)
{
	struct conn *conn = set_of(base)->conns[slot];

	return conn ? &conn->channel : NULL;
}

static const struct tern_addr *address(const struct tern_channel *channel)
{
	return &conn_of(channel)->host->addr;
}

static unsigned int status(const struct tern_channel *channel)
{
	return conn_of(channel)->connected
		       ? TERN_CHANNEL_CONNECTED | TERN_CHANNEL_OPEN | TERN_CHANNEL_MATCH_GRANT |
				 TERN_CHANNEL_COLLECTIVES
		       : 0;
}

/* Channels are kept until the end. */
static void unreferenced(struct tern_channel_set *base, struct tern_channel *channel)
{
}

static bool reserve(struct tern_channel_set *base, uint32_t records)
{
	return true;
}

static void flush(struct tern_channel_set *base)
{
	progress(base);
}

static void start_shutdown(struct tern_channel_set *base)
{
	set_of(base)->linger_until_ns = now_ns(base) + set_of(base)->config.linger_ns;
}

static bool closed(const struct tern_channel_set *base)
{
	return !set_of(base)->stats.active_peers || now_ns(base) >= set_of(base)->linger_until_ns;
}

static const struct tern_channel_set_ops set_ops = {
	.attach = attach,
	.detach = detach,
	.get = get,
	.slot_count = slot_count,
	.at = at,
	.address = address,
	.status = status,
	.activate = activate,
	.unreferenced = unreferenced,
	.reserve = reserve,
	.now_ns = now_ns,
	.progress = progress,
	.flush = flush,
	.send_acks = flush,
	.due_ns = due_ns,
	.shutdown = start_shutdown,
	.closed = closed,
};

/* The simulator's processes open their channels by the calls of transport/transport.h. */
struct tern_transport *tern_transport_open(const struct tern_transport_config *config)
{
	struct tern_transport *set = malloc(sizeof(*set));

	SIM_CHECK(set, "out of memory");
	*set = (struct tern_transport){ .base.ops = &set_ops, .config = *config };
	return set;
}

void tern_transport_close(struct tern_transport *transport)
{
	free(transport);
}

struct tern_channel_set *tern_transport_channels(struct tern_transport *transport)
{
	return &transport->base;
}

void tern_transport_stats(const struct tern_transport *transport,
			  struct tern_transport_stats *stats)
{
	*stats = transport->stats;
}

bool tern_transport_peer_stats(const struct tern_transport *transport, uint32_t *cursor,
			       struct tern_peer_stats *stats)
{
	SIM_FAIL("the memory channel has no statistics for each peer");
}
