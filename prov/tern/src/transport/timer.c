#include "transport/timer.h"

#include "transport/ack.h"
#include "transport/farewell.h"
#include "transport/loss.h"
#include "transport/mtu.h"

#define TIMERS_PER_RUN 256
#define REST_NS (50 * TERN_MS)

/* A newcomer's flow has learnt nothing worth keeping, and newcomers come in crowds. */
#define NEWCOMER_PKTS 8
#define NEWCOMER_REST_NS (4 * TERN_MS)

/* Later probes are small pings: a peer that is merely descheduled has all our data already. */
#define PROBES_WITH_DATA 2

/* A peer that answers pings, but never gets a packet sent this often, is as good as silent. */
#define RESENDS_OF_A_DEAD_PATH 48

/* Nobody's latency depends on these, and a close asks every peer at once. */
#define FAREWELL_PROBE_MIN_NS (500 * TERN_US)

/* Several probes fit even a short timeout. */
static uint64_t longest_wait_ns(const struct tern_transport *transport)
{
	uint64_t timeout_ns = transport->config.peer_timeout_ns;

	return timeout_ns ? tern_min(timeout_ns / 16 + 1, TERN_PROBE_MAX_NS) : TERN_PROBE_MAX_NS;
}

uint64_t tern_timer_rest_ns(const struct tern_transport *transport, const struct tern_peer *peer)
{
	bool newcomer = peer->traffic.rx_pkts + peer->traffic.tx_pkts < NEWCOMER_PKTS;

	return tern_min(newcomer ? NEWCOMER_REST_NS : REST_NS, longest_wait_ns(transport));
}

static uint64_t probe_due_ns(const struct tern_flow *flow)
{
	uint64_t longest_ns = longest_wait_ns(flow->transport);
	uint64_t wait_ns = tern_rtt_probe_ns(&flow->peer->rtt, flow->probes);

	if (flow->peer->state > TERN_PEER_CONNECTED)
		wait_ns = tern_max(wait_ns, FAREWELL_PROBE_MIN_NS << tern_min(flow->probes, 6));
	/* With nothing to repair, a probe only asks whether the peer is alive. */
	else if (flow->peer->state == TERN_PEER_CONNECTED && !flow->tx.oldest &&
		 !flow->checking_alive)
		return tern_max(flow->probe_from_ns, flow->silent_since_ns) + longest_ns;
	return flow->probe_from_ns + tern_min(wait_ns, longest_ns);
}

void tern_timer_restart_probe(struct tern_flow *flow)
{
	flow->probe_from_ns = flow->transport->now_ns;
	tern_timer_at(flow, probe_due_ns(flow));
}

static void owe_probe(struct tern_flow *flow, uint8_t owed)
{
	tern_flow_owe(flow, owed | (flow->peer->unconfirmed && tern_peer_connected(flow->peer)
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
	bool with_data = flow->peer->state == TERN_PEER_CONNECTED &&
			 flow->probes < PROBES_WITH_DATA && tern_loss_probe_tail(flow);

	if (flow->probes < UINT32_MAX)
		flow->probes++;
	owe_probe(flow, with_data ? 0 : TERN_OWE_PROBE);
}

/* Loses the connection if the peer has been silent too long; else returns when it will have been.
 */
static uint64_t check_silence(struct tern_flow *flow, uint64_t late_ns)
{
	uint64_t now_ns = flow->transport->now_ns;
	uint64_t timeout_ns = flow->transport->config.peer_timeout_ns;
	uint64_t silence_ns;

	if (!timeout_ns)
		return TERN_NEVER;
	/* We were stopped, so the silence may be our own doing. Once only, or it could never end.
	 */
	if (late_ns > timeout_ns / 4 && !flow->excused) {
		flow->silent_since_ns = now_ns;
		flow->excused = true;
	}
	silence_ns = now_ns - flow->silent_since_ns;
	if (flow->tx.oldest && flow->tx.oldest->resends >= RESENDS_OF_A_DEAD_PATH)
		silence_ns = tern_max(silence_ns, now_ns - flow->tx.stuck_since_ns);
	if (silence_ns < timeout_ns)
		return now_ns - silence_ns + timeout_ns;
	tern_flow_lose(flow,
		       flow->peer->state == TERN_PEER_CONNECTING && flow->port_closed
			       ? TERN_CAUSE_NEVER_LISTENED
			       : TERN_CAUSE_TIMED_OUT,
		       tern_min(silence_ns / TERN_MS, UINT32_MAX), TERN_MOVE_NONE);
	return TERN_NEVER;
}

static bool awaits_peer(const struct tern_flow *flow)
{
	return flow->peer->state == TERN_PEER_CONNECTED
		       ? !tern_flow_quiet(flow)
		       : flow->peer->state != TERN_PEER_UNCONNECTED;
}

/* Acts on the connection's deadlines that have passed, and returns the earliest of the others. */
static uint64_t run_deadlines(struct tern_flow *flow)
{
	uint64_t now_ns = flow->transport->now_ns;
	uint64_t due_ns = tern_mtu_on_timer(flow);

	if (flow->rx.ack_due_ns <= now_ns)
		tern_ack_on_timer(flow);
	if (flow->tx.reorder_due_ns <= now_ns)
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
	uint64_t now_ns = transport->now_ns;
	uint64_t due_ns = TERN_NEVER;

	if (awaits_peer(flow))
		due_ns = check_silence(flow, now_ns - flow->timer.due_ns);
	if (transport->closing)
		due_ns = tern_min(due_ns, tern_farewell_step(flow));
	if (flow->peer->state == TERN_PEER_UNCONNECTED) {
		tern_flow_close(flow);
		return;
	}
	if (tern_peer_connected(flow->peer))
		due_ns = tern_min(due_ns, run_deadlines(flow));

	if (awaits_peer(flow)) {
		if (probe_due_ns(flow) <= now_ns)
			probe(flow);
		due_ns = tern_min(due_ns, probe_due_ns(flow));
	} else {
		uint64_t rest_ns = tern_timer_rest_ns(transport, flow->peer);

		if (due_ns == TERN_NEVER && !flow->owed && tern_list_empty(&flow->doomed_link) &&
		    now_ns >= flow->silent_since_ns + rest_ns) {
			transport->upper->resting(flow);
			if (tern_flow_quiet(flow)) {
				tern_flow_close(flow);
				return;
			}
			tern_timer_expect_answer(flow);
		}
		due_ns = tern_min(due_ns, now_ns + rest_ns);
	}
	tern_heap_move(&transport->timers, &flow->timer, tern_max(due_ns, now_ns + 1));
}

void tern_timer_run(struct tern_transport *transport)
{
	struct tern_heap *timers = &transport->timers;

	for (int i = 0; i < TIMERS_PER_RUN && tern_heap_due_ns(timers) <= transport->now_ns; i++)
		fire(tern_container_of(timers->nodes[0], struct tern_flow, timer));
}
