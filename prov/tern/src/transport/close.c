#include "transport/close.h"

#include "transport/ack.h"
#include "transport/lifecycle.h"
#include "transport/schedule.h"

#define SWEEPS_PER_IDLE_TIME 4
#define SWEEP_SLOTS 256

void tern_close_start(struct tern_transport *transport)
{
	uint64_t now_ns = tern_transport_clock(transport);

	transport->closing = true;
	transport->linger_until_ns = now_ns + transport->config.linger_ns;
	for (uint32_t slot = 0; slot < tern_conn_slots(&transport->conns); slot++) {
		struct tern_conn *conn = tern_conn_at(&transport->conns, slot);

		/* Without memory a peer gets no goodbye, and learns from our closed port. */
		if (conn && (tern_conn_active(conn) || tern_conn_connected(conn)) &&
		    tern_lifecycle_active(transport, conn))
			tern_schedule_timer(tern_conn_active(conn), now_ns);
	}
}

uint64_t tern_close_step(struct tern_active_conn *active)
{
	struct tern_transport *transport = active->transport;
	struct tern_conn *conn = active->conn;
	uint64_t now_ns = transport->now_ns;

	if (conn->state == TERN_CONN_UNCONNECTED)
		return TERN_NEVER;
	if (conn->state != TERN_CONN_CLOSING) {
		if ((active->channel.expected_answers || !tern_active_drained(active)) &&
		    now_ns < transport->linger_until_ns)
			return transport->linger_until_ns;
		/* An offer may have become a connection since the close began. */
		active->close.give_up_ns = tern_min(now_ns, transport->linger_until_ns);
		if (tern_conn_connected(conn)) {
			active->close.give_up_ns += TERN_GOODBYE_NS;
			tern_lifecycle_begin(active, TERN_CONN_CLOSING);
		}
	}
	if (now_ns < active->close.give_up_ns)
		return active->close.give_up_ns;
	tern_lifecycle_lose(active, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
	return TERN_NEVER;
}

/*
 * Once an attempt is refused, its copies are too: the peer resumes on the refusal, so a late copy
 * could cross its new data.
 */
static void on_retire(struct tern_active_conn *active, struct tern_path *path,
		      const struct tern_header *header)
{
	struct tern_conn *conn = active->conn;
	bool fresh = (int16_t)(header->order - conn->retire_refused) > 0;
	bool idle = conn->state == TERN_CONN_RETIRING || tern_active_quiet(active);

	if (conn->state == TERN_CONN_CLOSING)
		return;
	if (fresh && idle && header->seq == conn->rx_seq) {
		tern_ack_send(active, path, TERN_PKT_RETIRE_YES, 0, header->order, 0);
		tern_lifecycle_lose(active, TERN_CAUSE_RETIRED, 0, TERN_MOVE_UNSENT);
		return;
	}
	if (fresh)
		conn->retire_refused = header->order;
	tern_ack_send(active, path, TERN_PKT_RETIRE_NO, 0, header->order, 0);
}

/* An answer is dropped if the link is full, since the peer will ask again. */
void tern_close_receive(struct tern_active_conn *active, struct tern_path *path, uint8_t type,
			const struct tern_header *header)
{
	struct tern_conn *conn = active->conn;
	bool ours = conn->state == TERN_CONN_RETIRING && header->order == conn->retire_attempt;

	if (type == TERN_PKT_GOODBYE) {
		tern_ack_send(active, path, TERN_PKT_GOODBYE_ACK, 0, 0, 0);
		tern_lifecycle_lose(active, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
	} else if (type == TERN_PKT_GOODBYE_ACK && conn->state == TERN_CONN_CLOSING) {
		tern_lifecycle_lose(active, TERN_CAUSE_PEER_CLOSED, 0, TERN_MOVE_NONE);
	} else if (type == TERN_PKT_RETIRE) {
		on_retire(active, path, header);
	} else if (type == TERN_PKT_RETIRE_YES && ours) {
		tern_lifecycle_lose(active, TERN_CAUSE_RETIRED, 0, TERN_MOVE_UNSENT);
	} else if (type == TERN_PKT_RETIRE_NO && ours) {
		tern_lifecycle_resume(active);
	}
}

void tern_close_plan_sweep(struct tern_transport *transport)
{
	uint64_t idle_ns = transport->config.idle_timeout_ns;

	if (!idle_ns || transport->sweep_due_ns != TERN_NEVER)
		return;
	transport->sweep_due_ns =
		transport->now_ns + tern_max(idle_ns / SWEEPS_PER_IDLE_TIME, TERN_MS);
	tern_schedule_housekeeping(transport, transport->sweep_due_ns);
}

static void retire_if_idle(struct tern_transport *transport, struct tern_conn *conn)
{
	uint32_t idle_ms = (uint32_t)(transport->now_ns / TERN_MS) - conn->idle_since_ms;

	if (conn->state != TERN_CONN_CONNECTED || tern_conn_active(conn) ||
	    idle_ms < tern_min(transport->config.idle_timeout_ns / TERN_MS, INT32_MAX) ||
	    !tern_lifecycle_activate(transport, conn))
		return;
	conn->retire_attempt++;
	tern_lifecycle_begin(tern_conn_active(conn), TERN_CONN_RETIRING);
}

void tern_close_sweep(struct tern_transport *transport)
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
		tern_close_plan_sweep(transport);
}

void tern_close_sweep_keepalives(struct tern_transport *transport)
{
	if (transport->now_ns < transport->keepalive_due_ns)
		return;
	for (int i = 0; i < SWEEP_SLOTS; i++) {
		struct tern_conn *conn =
			tern_conn_at(&transport->conns, transport->keepalive_slot++);

		if (!conn || !conn->kept_alive || conn->on_shortcut || !tern_conn_connected(conn))
			continue;
		transport->keepalive_needed = true;
		/* In step with the pings, the other sweep would always find it active. */
		if (transport->config.idle_timeout_ns && !transport->closing)
			retire_if_idle(transport, conn);
		if (tern_conn_active(conn) || !tern_lifecycle_activate(transport, conn))
			continue;
		transport->stats.keepalives++;
		tern_schedule_control(tern_conn_active(conn), TERN_PENDING_PROBE);
	}
	if (transport->keepalive_slot < tern_conn_slots(&transport->conns))
		return;
	transport->keepalive_slot = 0;
	transport->keepalive_due_ns = transport->keepalive_needed
					      ? transport->now_ns + transport->config.keepalive_ns
					      : TERN_NEVER;
	transport->keepalive_needed = false;
}
