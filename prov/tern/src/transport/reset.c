#include "transport/reset.h"

#include "transport/lifecycle.h"
#include "transport/liveness.h"
#include "transport/output.h"

/* 10,000 replies a second, in bursts of 250. */
#define REPLY_COST_NS (100 * TERN_US)
#define REPLY_BURST_NS (250 * REPLY_COST_NS)

/* More than any receive queue holds, for a link that is never seen empty. */
#define READS_BEFORE_RESET_MAX 65536

/* Several requests fit it, and a real peer's answer to any of them wins. */
#define REFUSAL_GRACE_NS TERN_SECOND

/* Between the queries that resets earn one connection. */
#define HINT_GAP_NS (250 * TERN_MS)

/* Replaces addr by the name, if that is on the same host. */
static bool to_named_port(struct tern_link *link, const struct tern_name *name,
			  struct tern_addr *addr)
{
	struct tern_addr named;

	if (!name || !name->len || !link->ops->import(link, name->bytes, name->len, &named) ||
	    !tern_link_same_host(link, &named, addr))
		return false;
	*addr = named;
	return true;
}

/* Nobody reads a further port, so what came from one is answered at its name. */
void tern_reset_reply(struct tern_transport *transport, const struct tern_arrival *arrival,
		      const struct tern_name *name, uint8_t port, uint8_t type, uint8_t *packet,
		      size_t len, const struct tern_auth_context *proof)
{
	struct tern_link *link = transport->config.link;
	uint64_t limiter_ns = tern_max(transport->reply_limiter_ns, transport->now_ns);
	struct tern_dest dest = { .local = arrival->rx->local };

	if (len > arrival->prefix.len || limiter_ns > transport->now_ns + REPLY_BURST_NS ||
	    !tern_arrival_sender(transport, arrival, name, &dest.addr))
		return;
	if (port && to_named_port(link, name, &dest.addr) && link->has_ports &&
	    transport->config.paths > 1)
		dest.port = port;
	transport->reply_limiter_ns = limiter_ns + REPLY_COST_NS;
	tern_output_headerless(transport, &dest, type, arrival->prefix.id, packet, len, proof);
	link->ops->forget(link, &dest);
}

void tern_reset_send(struct tern_transport *transport, const struct tern_arrival *arrival,
		     const struct tern_name *name, uint8_t port)
{
	struct tern_link *link = transport->config.link;
	struct tern_reset reset = {
		.incarnation = transport->incarnation,
		.age_ns = transport->now_ns - transport->born_ns,
		.name = { link->name.bytes, name && name->len ? link->name_len : 0 },
	};
	uint8_t packet[TERN_RESET_SIZE + TERN_ADDR_MAX];
	size_t len = TERN_RESET_SIZE + reset.name.len;

	tern_wire_put_reset(packet, &reset);
	tern_reset_reply(transport, arrival, name, port, TERN_PKT_RESET, packet, len, NULL);
}

void tern_reset_refuse(struct tern_transport *transport, const struct tern_arrival *arrival,
		       const struct tern_name *name, enum tern_cause_kind why)
{
	uint8_t packet[TERN_REFUSE_SIZE + 1];

	packet[TERN_PREFIX_SIZE] =
		why == TERN_CAUSE_WRONG_VERSION ? TERN_REFUSE_VERSION : TERN_REFUSE_KEY;
	packet[TERN_REFUSE_SIZE] = TERN_REFUSE_PLAINTEXT;
	tern_reset_reply(transport, arrival, name, 0, TERN_PKT_REFUSE, packet,
			 TERN_REFUSE_SIZE + (why == TERN_CAUSE_PEER_MUST_ENCRYPT), NULL);
}

void tern_reset_refused(struct tern_active_conn *active, enum tern_cause_kind kind, uint32_t detail)
{
	const struct tern_transport *transport = active->transport;
	uint64_t timeout_ns = transport->config.peer_timeout_ns;

	if (!active->reset.refusals_count_ns)
		active->reset.refusals_count_ns =
			transport->now_ns +
			tern_min(REFUSAL_GRACE_NS, timeout_ns ? timeout_ns / 2 : TERN_NEVER);
	if (!transport->ciphers || transport->now_ns >= active->reset.refusals_count_ns)
		tern_lifecycle_lose(active, kind, detail, TERN_MOVE_NONE);
}

static enum tern_cause_kind cause_of_refusal(const struct tern_arrival *arrival)
{
	if (arrival->bytes[TERN_PREFIX_SIZE] != TERN_REFUSE_KEY)
		return TERN_CAUSE_WRONG_VERSION;
	return arrival->prefix.len > TERN_REFUSE_SIZE &&
			       arrival->bytes[TERN_REFUSE_SIZE] == TERN_REFUSE_PLAINTEXT
		       ? TERN_CAUSE_PEER_MUST_ENCRYPT
		       : TERN_CAUSE_WRONG_KEY;
}

bool tern_reset_on_refusal(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_conn *conn = tern_offer_connecting(transport, arrival->prefix.id);
	enum tern_cause_kind kind;

	if (arrival->prefix.len < TERN_REFUSE_SIZE)
		return false;
	kind = cause_of_refusal(arrival);
	/* A peer without paths refuses a further rail, which is not the name that we signed. */
	if (!conn || tern_arrival_by_further_rail(transport, arrival))
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	else
		tern_reset_refused(tern_conn_active(conn), kind,
				   kind == TERN_CAUSE_WRONG_VERSION ? arrival->prefix.version : 0);
	return true;
}

/* Why the peer no longer has this connection, and which tx items it cannot have seen. */
static enum tern_cause_kind diagnose(const struct tern_conn *conn, uint64_t incarnation,
				     uint64_t born_by_ns, uint64_t *unseen_after_ns)
{
	*unseen_after_ns = incarnation == conn->incarnation ? TERN_MOVE_UNSENT : born_by_ns;
	if (conn->state == TERN_CONN_CLOSING)
		return TERN_CAUSE_PEER_CLOSED;
	if (incarnation != conn->incarnation)
		return TERN_CAUSE_RESTARTED;
	return conn->state == TERN_CONN_RETIRING ? TERN_CAUSE_RETIRED : TERN_CAUSE_RESET;
}

void tern_reset_replaced(struct tern_active_conn *active, uint64_t incarnation, uint64_t born_by_ns)
{
	uint64_t unseen_after_ns;
	enum tern_cause_kind kind =
		diagnose(active->conn, incarnation, born_by_ns, &unseen_after_ns);

	tern_lifecycle_lose(active, kind, 0, unseen_after_ns);
}

/* The peer at addr, if id is what we put on its packets. */
static struct tern_conn *quoted_conn(struct tern_transport *transport, const struct tern_addr *addr,
				     uint64_t id)
{
	struct tern_conn *conn = tern_conn_find(&transport->conns, addr);

	if (conn && tern_conn_connected(conn) && tern_conn_tx_id(conn) == id)
		return conn;
	tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	return NULL;
}

static void defer_reset(struct tern_transport *transport, struct tern_conn *conn,
			enum tern_cause_kind kind, uint64_t unseen_after_ns)
{
	struct tern_active_conn *active = tern_lifecycle_active(transport, conn);

	if (!active || !tern_list_empty(&active->reset.link))
		return;
	if (tern_list_empty(&transport->pending_resets))
		transport->reads_since_reset = 0;
	active->reset.kind = kind;
	active->reset.unseen_after_ns = unseen_after_ns;
	tern_list_append(&transport->pending_resets, &active->reset.link);
}

void tern_reset_believe(struct tern_transport *transport, struct tern_conn *conn,
			const struct tern_reset *reset)
{
	uint64_t unseen_after_ns;
	enum tern_cause_kind kind =
		diagnose(conn, reset->incarnation, tern_reset_born_by_ns(transport, reset->age_ns),
			 &unseen_after_ns);

	defer_reset(transport, conn, kind, unseen_after_ns);
}

/* One that came by a further rail or port is known by the name in it. */
static bool resetter(struct tern_transport *transport, const struct tern_arrival *arrival,
		     const struct tern_name *name, struct tern_addr *addr)
{
	struct tern_link *link = transport->config.link;

	if (tern_arrival_by_further_rail(transport, arrival))
		return link->ops->import(link, name->bytes, name->len, addr);
	if (!tern_arrival_sender(transport, arrival, name, addr))
		return false;
	if (!tern_conn_find(&transport->conns, addr))
		to_named_port(link, name, addr);
	return true;
}

/* Anyone may have sent it, so ask. An idle connection finds out when it next sends. */
static void take_as_hint(struct tern_conn *conn)
{
	struct tern_active_conn *active = tern_conn_active(conn);

	if (!active || active->transport->now_ns < active->reset.next_hint_ns)
		return;
	active->reset.next_hint_ns =
		active->transport->now_ns +
		tern_min(HINT_GAP_NS, tern_retry_longest_ns(active->transport));
	tern_schedule_control(active, TERN_PENDING_QUERY);
}

bool tern_reset_on_reset(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_conn *conn;
	struct tern_reset reset;
	struct tern_addr sender;

	if (!tern_wire_get_reset(arrival->bytes, arrival->prefix.len, &reset))
		return false;
	if (!resetter(transport, arrival, &reset.name, &sender)) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	} else if ((conn = quoted_conn(transport, &sender, arrival->prefix.id))) {
		if (conn->encrypted)
			take_as_hint(conn);
		else
			tern_reset_believe(transport, conn, &reset);
	}
	return true;
}

void tern_reset_on_port_closed(struct tern_transport *transport, const struct tern_rx *rx)
{
	struct tern_conn *conn;
	uint64_t id;

	if (!tern_wire_get_quoted_id(rx->data, rx->len, &id)) {
		tern_transport_drop(transport, TERN_DROP_MALFORMED);
	} else if ((conn = tern_offer_connecting(transport, id))) {
		tern_liveness_on_port_closed(tern_conn_active(conn));
	} else if ((conn = quoted_conn(transport, &rx->from, id))) {
		if (conn->state == TERN_CONN_CLOSING)
			defer_reset(transport, conn, TERN_CAUSE_PEER_CLOSED, TERN_MOVE_NONE);
		else if (conn->encrypted ? tern_conn_active(conn)
					 : tern_lifecycle_active(transport, conn))
			tern_liveness_on_port_closed(tern_conn_active(conn));
	}
}

void tern_reset_apply_pending(struct tern_transport *transport, const struct tern_rx_batch *batch)
{
	transport->reads_since_reset += batch->count;
	if (!batch->drained && transport->reads_since_reset < READS_BEFORE_RESET_MAX)
		return;
	while (!tern_list_empty(&transport->pending_resets)) {
		struct tern_active_conn *active = tern_list_first(
			&transport->pending_resets, struct tern_active_conn, reset.link);

		tern_lifecycle_lose(active, active->reset.kind, 0, active->reset.unseen_after_ns);
	}
}
