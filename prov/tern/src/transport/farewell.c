#include "transport/farewell.h"

#include "transport/ack.h"
#include "transport/timer.h"

#define SWEEPS_PER_IDLE_TIME 4
#define SWEEP_SLOTS 256

void tern_farewell_close(struct tern_transport *transport)
{
	uint64_t now_ns = tern_transport_clock(transport);

	transport->closing = true;
	transport->linger_until_ns = now_ns + transport->config.linger_ns;
	for (uint32_t slot = 0; slot < tern_conn_slots(&transport->conns); slot++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, slot);

		/* Without memory a peer gets no goodbye, and learns from our closed port. */
		if (conn && (tern_conn_flow(conn) || tern_conn_connected(conn)) &&
		    tern_transport_flow(transport, conn))
			tern_timer_at(tern_conn_flow(conn), now_ns);
	}
}

uint64_t tern_farewell_step(struct tern_flow *flow)
{
	struct tern_transport *transport = flow->transport;
	struct tern_conn *conn = flow->conn;
	uint64_t now_ns = transport->now_ns;

	if (conn->state == TERN_CONN_UNCONNECTED)
		return TERN_NEVER;
	if (conn->state != TERN_CONN_LEAVING) {
		if ((flow->channel.expected_answers || !tern_flow_drained(flow)) &&
		    now_ns < transport->linger_until_ns)
			return transport->linger_until_ns;
		flow->give_up_ns = now_ns;
		if (tern_conn_connected(conn)) {
			conn->state = TERN_CONN_LEAVING;
			flow->give_up_ns += TERN_GOODBYE_NS;
			tern_timer_ask(flow);
		}
	}
	if (now_ns < flow->give_up_ns)
		return flow->give_up_ns;
	tern_flow_lose(flow, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
	return TERN_NEVER;
}

/*
 * Once an attempt is refused, its copies are too: the peer resumes on the refusal, so a late copy
 * could cross its new data.
 */
static void on_retire(struct tern_flow *flow, const struct tern_header *header)
{
	struct tern_conn *conn = flow->conn;
	bool fresh = (int16_t)(header->order - conn->retire_refused) > 0;
	bool idle = conn->state == TERN_CONN_RETIRING || tern_flow_quiet(flow);

	if (conn->state == TERN_CONN_LEAVING)
		return;
	if (fresh && idle && header->seq == conn->rx_seq) {
		tern_ack_send(flow, TERN_PKT_RETIRE_YES, 0, header->order, 0);
		tern_flow_lose(flow, TERN_CAUSE_RETIRED, 0, TERN_MOVE_UNSENT);
		return;
	}
	if (fresh)
		conn->retire_refused = header->order;
	tern_ack_send(flow, TERN_PKT_RETIRE_NO, 0, header->order, 0);
}

/* The answers are not kept when the link is full, as their questions are repeated. */
void tern_farewell_receive(struct tern_flow *flow, uint8_t type, const struct tern_header *header)
{
	struct tern_conn *conn = flow->conn;
	bool ours = conn->state == TERN_CONN_RETIRING && header->order == conn->retire_attempt;

	if (type == TERN_PKT_GOODBYE) {
		tern_ack_send(flow, TERN_PKT_GOODBYE_ACK, 0, 0, 0);
		tern_flow_lose(flow, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
	} else if (type == TERN_PKT_GOODBYE_ACK && conn->state == TERN_CONN_LEAVING) {
		tern_flow_lose(flow, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
	} else if (type == TERN_PKT_RETIRE) {
		on_retire(flow, header);
	} else if (type == TERN_PKT_RETIRE_YES && ours) {
		tern_flow_lose(flow, TERN_CAUSE_RETIRED, 0, TERN_MOVE_UNSENT);
	} else if (type == TERN_PKT_RETIRE_NO && ours) {
		conn->state = TERN_CONN_CONNECTED;
		flow->owed &= ~TERN_OWE_PROBE;
		tern_timer_expect_answer(flow);
		tern_flow_ready(flow);
	}
}

void tern_farewell_plan_sweep(struct tern_transport *transport)
{
	uint64_t idle_ns = transport->config.idle_timeout_ns;

	if (!idle_ns || transport->sweep_due_ns != TERN_NEVER)
		return;
	transport->sweep_due_ns =
		transport->now_ns + tern_max(idle_ns / SWEEPS_PER_IDLE_TIME, TERN_MS);
	transport->housekeeping_due_ns =
		tern_min(transport->housekeeping_due_ns, transport->sweep_due_ns);
}

static void retire_if_idle(struct tern_transport *transport, struct tern_conn *conn)
{
	uint32_t rested_ms = (uint32_t)(transport->now_ns / TERN_MS) - conn->rested_at_ms;

	if (conn->state != TERN_CONN_CONNECTED || tern_conn_flow(conn) ||
	    rested_ms < tern_min(transport->config.idle_timeout_ns / TERN_MS, INT32_MAX) ||
	    !tern_flow_open(transport, conn))
		return;
	conn->state = TERN_CONN_RETIRING;
	conn->retire_attempt++;
	tern_timer_ask(tern_conn_flow(conn));
}

void tern_farewell_sweep(struct tern_transport *transport)
{
	if (transport->now_ns < transport->sweep_due_ns)
		return;
	for (int i = 0; i < SWEEP_SLOTS; i++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, transport->sweep_slot++);

		if (conn && !transport->closing)
			retire_if_idle(transport, conn);
	}
	if (transport->sweep_slot < tern_conn_slots(&transport->conns))
		return;
	transport->sweep_slot = 0;
	transport->sweep_due_ns = TERN_NEVER;
	if (transport->conns.count)
		tern_farewell_plan_sweep(transport);
}
