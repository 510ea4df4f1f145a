#include "transport/timer.h"

#include "transport/ack.h"
#include "transport/farewell.h"
#include "transport/loss.h"
#include "transport/mtu.h"
#include "transport/stall.h"

#define TIMERS_PER_RUN 256
#define REST_NS (50 * TERN_MS)

/* A newcomer's flow has learnt nothing worth keeping, and newcomers come in crowds. */
#define NEWCOMER_REST_NS (4 * TERN_MS)

/* Later probes are small pings: a peer that is merely descheduled has all our data already. */
#define PROBES_WITH_DATA 2

/* A peer that answers pings, but never gets a packet sent this often, is as good as silent. */
#define RESENDS_OF_A_DEAD_PATH 48

/* A firewall that reloads its rules says "port closed" too, so it takes this long to be believed.
 */
#define PORT_CLOSED_GRACE_NS TERN_SECOND

/* How long a deadlocked peer has to find memory elsewhere. */
#define DEADLOCK_NS (2 * TERN_SECOND)

uint64_t tern_timer_rest_ns(const struct tern_transport *transport, const struct tern_conn *conn)
{
	return tern_min(tern_conn_is_newcomer(conn) ? NEWCOMER_REST_NS : REST_NS,
			tern_retry_longest_ns(transport));
}

void tern_timer_restart_probe(struct tern_flow *flow)
{
	flow->probe_from_ns = flow->transport->now_ns;
	tern_timer_at(flow, tern_retry_due_ns(flow));
}

static void owe_probe(struct tern_flow *flow, uint8_t owed)
{
	tern_flow_owe(flow, owed | (flow->conn->unconfirmed && tern_conn_connected(flow->conn)
					    ? TERN_OWE_CONFIRM
					    : 0));
	tern_timer_restart_probe(flow);
}

void tern_timer_ask(struct tern_flow *flow)
{
	tern_timer_expect_answer(flow);
	owe_probe(flow, TERN_OWE_PROBE);
}

static void probe(struct tern_flow *flow)
{
	bool data_suffices = false;

	if (flow->conn->state == TERN_CONN_CONNECTED) {
		if (flow->tx.peer_stalled)
			tern_loss_probe_stall(flow);
		else if (flow->probes < PROBES_WITH_DATA && !flow->port_closed &&
			 tern_retry_within_share(flow))
			data_suffices = tern_loss_probe_tail(flow);
	}
	if (flow->probes < UINT32_MAX)
		flow->probes++;
	owe_probe(flow, data_suffices ? 0 : TERN_OWE_PROBE);
}

/* Probes the peer if it is time to, and returns when to look again. */
static uint64_t probe_when_due(struct tern_flow *flow)
{
	uint64_t read_until_ns = flow->transport->backlog.read_until_ns;
	uint64_t due_ns = tern_retry_due_ns(flow);

	if (due_ns > read_until_ns)
		return due_ns;
	due_ns = tern_retry_turn_ns(flow);
	/* The crowd may thin out before our turn, so look again after an eighth of the wait. */
	if (due_ns > read_until_ns)
		return tern_min(due_ns, read_until_ns + (due_ns - flow->probe_from_ns) / 8);
	probe(flow);
	return tern_retry_due_ns(flow);
}

/* Whether a probe that left after the grace for a closed port has gone unanswered as well. */
static bool port_stays_closed(const struct tern_flow *flow)
{
	return flow->port_closed && tern_conn_connected(flow->conn) &&
	       flow->probe_from_ns >= flow->port_closed_ns + PORT_CLOSED_GRACE_NS &&
	       tern_retry_due_ns(flow) <= flow->transport->backlog.read_until_ns;
}

static enum tern_cause_kind cause_of_silence(const struct tern_flow *flow)
{
	if (flow->tx.peer_stalled &&
	    flow->silent_since_ns >
		    flow->tx.stuck_since_ns + flow->transport->config.peer_timeout_ns / 2)
		return TERN_CAUSE_PEER_OUT_OF_ROOM;
	if (!flow->port_closed)
		return TERN_CAUSE_TIMED_OUT;
	return tern_conn_connected(flow->conn) ? TERN_CAUSE_PORT_CLOSED : TERN_CAUSE_NEVER_LISTENED;
}

/* Loses the connection if the peer has been silent too long; else returns when it will have been.
 */
static uint64_t check_silence(struct tern_flow *flow, uint64_t late_ns)
{
	uint64_t read_until_ns = flow->transport->backlog.read_until_ns;
	uint64_t timeout_ns = flow->transport->config.peer_timeout_ns;
	struct tern_flow_tx *tx = &flow->tx;
	uint64_t since_ns;

	if (tern_unlikely(port_stays_closed(flow))) {
		tern_flow_lose(flow, TERN_CAUSE_PORT_CLOSED, 0, TERN_MOVE_NONE);
		return TERN_NEVER;
	}
	if (tern_unlikely(tern_stall_deadlocked(flow)) &&
	    flow->silent_since_ns > tx->stuck_since_ns + DEADLOCK_NS) {
		tern_flow_lose(flow, TERN_CAUSE_PEER_OUT_OF_ROOM, 0, TERN_MOVE_NONE);
		return TERN_NEVER;
	}
	if (!timeout_ns)
		return TERN_NEVER;
	/* We were stopped, so the silence may be our own doing. Once only, or it could never end.
	 */
	if (late_ns > timeout_ns / 4 && !flow->excused) {
		flow->silent_since_ns = flow->transport->now_ns;
		if (tx->peer_stalled)
			tx->stuck_since_ns = flow->silent_since_ns;
		flow->excused = true;
	}
	since_ns = flow->silent_since_ns;
	if (tx->peer_stalled || (tx->oldest && tx->oldest->resends >= RESENDS_OF_A_DEAD_PATH))
		since_ns = tern_min(since_ns, tx->stuck_since_ns);
	if (tern_excess(read_until_ns, since_ns) < timeout_ns)
		return since_ns + timeout_ns;
	tern_flow_lose(flow, cause_of_silence(flow),
		       tern_min((read_until_ns - since_ns) / TERN_MS, UINT32_MAX), TERN_MOVE_NONE);
	return TERN_NEVER;
}

static bool awaits_peer(const struct tern_flow *flow)
{
	return flow->conn->state == TERN_CONN_CONNECTED
		       ? !tern_flow_quiet(flow)
		       : flow->conn->state != TERN_CONN_UNCONNECTED;
}

/* Acts on the connection's deadlines that have passed, and returns the earliest of the others. */
static uint64_t run_deadlines(struct tern_flow *flow)
{
	uint64_t now_ns = flow->transport->now_ns;
	uint64_t due_ns = tern_mtu_on_timer(flow);

	if (flow->rx.ack_due_ns <= now_ns)
		tern_ack_on_timer(flow);
	if (flow->tx.reorder_due_ns <= flow->transport->backlog.read_until_ns)
		tern_loss_detect(flow);
	if (flow->tx.paced_until_ns > now_ns)
		due_ns = tern_min(due_ns, flow->tx.paced_until_ns);
	else if (tern_flow_has_queued(flow) || !tern_list_empty(&flow->tx.lost))
		tern_flow_ready(flow);
	return tern_min(due_ns, tern_min(flow->rx.ack_due_ns, flow->tx.reorder_due_ns));
}

static void fire(struct tern_flow *flow)
{
	struct tern_transport *transport = flow->transport;
	uint64_t now_ns = transport->now_ns, read_until_ns = transport->backlog.read_until_ns;
	uint64_t due_ns = TERN_NEVER;

	tern_flow_assert_consistent(flow);
	if (awaits_peer(flow))
		due_ns = check_silence(flow, now_ns - flow->timer.due_ns);
	if (transport->closing)
		due_ns = tern_min(due_ns, tern_farewell_step(flow));
	if (flow->conn->state == TERN_CONN_UNCONNECTED) {
		tern_flow_close(flow);
		return;
	}
	if (tern_conn_connected(flow->conn))
		due_ns = tern_min(due_ns, run_deadlines(flow));

	if (awaits_peer(flow)) {
		due_ns = tern_min(due_ns, probe_when_due(flow));
	} else {
		uint64_t rest_ns = tern_timer_rest_ns(transport, flow->conn);

		tern_retry_not_overdue(flow);
		if (due_ns == TERN_NEVER && !flow->owed && tern_list_empty(&flow->doomed_link) &&
		    read_until_ns >= flow->silent_since_ns + rest_ns) {
			transport->upcalls->idle(&flow->channel);
			if (tern_flow_quiet(flow)) {
				tern_flow_close(flow);
				return;
			}
			tern_timer_expect_answer(flow);
		}
		due_ns = tern_min(due_ns, now_ns + rest_ns);
	}
	tern_heap_move(&transport->timers, &flow->timer, tern_max(due_ns, read_until_ns + 1));
}

void tern_timer_run(struct tern_transport *transport)
{
	struct tern_heap *timers = &transport->timers;
	uint64_t read_until_ns = transport->backlog.read_until_ns;

	for (int i = 0; i < TIMERS_PER_RUN && tern_heap_due_ns(timers) <= read_until_ns; i++)
		fire(tern_container_of(timers->nodes[0], struct tern_flow, timer));
}
