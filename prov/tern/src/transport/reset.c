#include "transport/reset.h"

#include "transport/handshake.h"
#include "transport/send.h"
#include "transport/timer.h"

/* 10,000 replies a second, in bursts of 250. */
#define REPLY_COST_NS (100 * TERN_US)
#define REPLY_BURST_NS (250 * REPLY_COST_NS)

/* More than any receive queue holds, for a link that is never seen empty. */
#define DOOM_READS_MAX 65536

static void reply(struct tern_transport *transport, const struct tern_arrival *arrival,
		  const struct tern_name *name, const uint8_t *packet, size_t len)
{
	struct tern_link *link = transport->config.link;
	uint64_t paid_ns = tern_max(transport->refusals_paid_ns, transport->now_ns);
	struct tern_dest dest = { 0 };

	if (len > arrival->prefix.len || paid_ns > transport->now_ns + REPLY_BURST_NS ||
	    !tern_dispatch_sender(transport, arrival, name, &dest.addr))
		return;
	transport->refusals_paid_ns = paid_ns + REPLY_COST_NS;
	tern_send_datagram(transport, &dest, packet, len);
	link->ops->forget(link, &dest);
}

void tern_reset_send(struct tern_transport *transport, const struct tern_arrival *arrival,
		     const struct tern_name *name)
{
	struct tern_link *link = transport->config.link;
	struct tern_reset reset = {
		.incarnation = transport->incarnation,
		.age_ns = transport->now_ns - transport->born_ns,
		.name = { link->name.bytes, name && name->len ? link->name_len : 0 },
	};
	uint8_t packet[TERN_RESET_SIZE + TERN_ADDR_MAX];
	size_t len = TERN_RESET_SIZE + reset.name.len;

	tern_wire_put_prefix(packet, TERN_PKT_RESET, len, arrival->prefix.id);
	tern_wire_put_reset(packet, &reset);
	reply(transport, arrival, name, packet, len);
}

void tern_reset_refuse(struct tern_transport *transport, const struct tern_arrival *arrival,
		       const struct tern_name *name, enum tern_refusal why)
{
	uint8_t packet[TERN_REFUSE_SIZE];

	tern_wire_put_prefix(packet, TERN_PKT_REFUSE, sizeof(packet), arrival->prefix.id);
	packet[TERN_PREFIX_SIZE] = why;
	reply(transport, arrival, name, packet, sizeof(packet));
}

bool tern_reset_on_refusal(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_conn *conn = tern_handshake_connecting(transport, arrival->prefix.id);

	if (arrival->prefix.len < TERN_REFUSE_SIZE)
		return false;
	if (!conn)
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	else if (arrival->bytes[TERN_PREFIX_SIZE] == TERN_REFUSE_KEY)
		tern_flow_lose(tern_conn_flow(conn), TERN_CAUSE_WRONG_KEY, 0, TERN_MOVE_NONE);
	else
		tern_flow_lose(tern_conn_flow(conn), TERN_CAUSE_WRONG_VERSION,
			       arrival->prefix.version, TERN_MOVE_NONE);
	return true;
}

/* Why a connection that its peer no longer has is over, and which tx items that peer cannot have
 * seen.
 */
static enum tern_cause_kind diagnose(const struct tern_conn *conn, uint64_t incarnation,
				     uint64_t born_by_ns, uint64_t *unseen_after_ns)
{
	*unseen_after_ns = incarnation == conn->incarnation ? TERN_MOVE_UNSENT : born_by_ns;
	if (conn->state == TERN_CONN_LEAVING)
		return TERN_CAUSE_PEER_CLOSED;
	if (incarnation != conn->incarnation)
		return TERN_CAUSE_RESTARTED;
	return conn->state == TERN_CONN_RETIRING ? TERN_CAUSE_RETIRED : TERN_CAUSE_RESET;
}

void tern_reset_replaced(struct tern_flow *flow, uint64_t incarnation, uint64_t born_by_ns)
{
	uint64_t unseen_after_ns;
	enum tern_cause_kind kind = diagnose(flow->conn, incarnation, born_by_ns, &unseen_after_ns);

	tern_flow_lose(flow, kind, 0, unseen_after_ns);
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

static void doom(struct tern_transport *transport, struct tern_conn *conn,
		 enum tern_cause_kind kind, uint64_t unseen_after_ns)
{
	struct tern_flow *flow = tern_transport_flow(transport, conn);

	if (!flow || !tern_list_empty(&flow->doomed_link))
		return;
	if (tern_list_empty(&transport->doomed))
		transport->doomed_reads = 0;
	flow->doom_kind = kind;
	flow->doom_unseen_after_ns = unseen_after_ns;
	tern_list_append(&transport->doomed, &flow->doomed_link);
}

bool tern_reset_on_reset(struct tern_transport *transport, const struct tern_arrival *arrival)
{
	struct tern_conn *conn;
	struct tern_reset reset;
	struct tern_addr sender;

	if (!tern_wire_get_reset(arrival->bytes, arrival->prefix.len, &reset))
		return false;
	if (!tern_dispatch_sender(transport, arrival, &reset.name, &sender)) {
		tern_transport_drop(transport, TERN_DROP_UNKNOWN_ID);
	} else if ((conn = quoted_conn(transport, &sender, arrival->prefix.id))) {
		uint64_t unseen_after_ns;
		enum tern_cause_kind kind =
			diagnose(conn, reset.incarnation,
				 tern_reset_born_by_ns(transport, reset.age_ns), &unseen_after_ns);

		doom(transport, conn, kind, unseen_after_ns);
	}
	return true;
}

/* The timer decides, unless the peer is heard from first. */
static void suspect_death(struct tern_flow *flow)
{
	if (flow->port_closed)
		return;
	if (tern_flow_quiet(flow))
		tern_timer_expect_answer(flow);
	flow->port_closed = flow->checking_alive = true;
	flow->port_closed_ns = flow->transport->now_ns;
	tern_timer_restart_probe(flow);
}

void tern_reset_on_port_closed(struct tern_transport *transport, const struct tern_rx *rx)
{
	struct tern_conn *conn;
	uint64_t id;

	if (!tern_wire_get_quoted_id(rx->data, rx->len, &id)) {
		tern_transport_drop(transport, TERN_DROP_MALFORMED);
	} else if ((conn = tern_handshake_connecting(transport, id))) {
		tern_conn_flow(conn)->port_closed = true; /* the server may not have started yet */
	} else if ((conn = quoted_conn(transport, &rx->from, id))) {
		if (conn->state == TERN_CONN_LEAVING)
			doom(transport, conn, TERN_CAUSE_PEER_CLOSED, TERN_MOVE_NONE);
		else if (tern_transport_flow(transport, conn))
			suspect_death(tern_conn_flow(conn));
	}
}

void tern_reset_settle(struct tern_transport *transport, const struct tern_rx_batch *batch)
{
	transport->doomed_reads += batch->count;
	if (!batch->drained && transport->doomed_reads < DOOM_READS_MAX)
		return;
	while (!tern_list_empty(&transport->doomed)) {
		struct tern_flow *flow =
			tern_list_first(&transport->doomed, struct tern_flow, doomed_link);

		tern_flow_lose(flow, flow->doom_kind, 0, flow->doom_unseen_after_ns);
	}
}
