#include "transport/retry.h"

/* Nobody's latency depends on these, and a close asks every peer at once. */
#define FAREWELL_PROBE_MIN_NS (500 * TERN_US)

/* Probes may add a quarter to our share of the peer's queue. Further ones wait out time slices. */
#define SHARE_PKTS_PER_PROBE 4
#define SLOW_PROBE_NS (4 * TERN_MS)

/* After a report that the peer's port is closed. */
#define RECHECK_PORT_NS (250 * TERN_MS)

/* Beyond so many overdue peers, an endpoint sends about 100 probes a second in all. */
#define CROWD_FREE_FLOWS 8
#define CROWD_PROBE_GAP_NS (10 * TERN_MS)
#define CROWD_WAIT_MAX_NS (4 * TERN_SECOND)
#define LONG_OVERDUE_NS TERN_SECOND

/* Several probes fit even a short timeout. */
static uint64_t within_timeout_ns(const struct tern_transport *transport, uint64_t wait_ns)
{
	uint64_t timeout_ns = transport->config.peer_timeout_ns;

	return timeout_ns ? tern_min(timeout_ns / 16 + 1, wait_ns) : wait_ns;
}

uint64_t tern_retry_longest_ns(const struct tern_transport *transport)
{
	return within_timeout_ns(transport, TERN_PROBE_MAX_NS);
}

/* Takes up to a quarter off, so that peers which lost packets together do not retry together. */
static uint64_t with_jitter_ns(const struct tern_flow *flow, uint64_t wait_ns)
{
	uint64_t seed =
		flow->transport->conns.seed + flow->conn->channel.slot + flow->probe_from_ns;

	return wait_ns - wait_ns / 1024 * (seed * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

bool tern_retry_within_share(const struct tern_flow *flow)
{
	return flow->tx.advised_bytes >=
	       (uint64_t)(flow->probes + 1) * flow->conn->mtu * SHARE_PKTS_PER_PROBE;
}

static uint64_t back_off_ns(const struct tern_flow *flow)
{
	const struct tern_conn *conn = flow->conn;
	uint64_t wait_ns = tern_rtt_probe_ns(&conn->rtt, flow->probes);
	uint32_t quick_probes;

	if (tern_unlikely(conn->state > TERN_CONN_CONNECTED))
		return tern_max(wait_ns, FAREWELL_PROBE_MIN_NS << tern_min(flow->probes, 6));
	if (tern_likely(tern_retry_within_share(flow)) || conn->state != TERN_CONN_CONNECTED)
		return wait_ns;
	quick_probes = flow->tx.advised_bytes / conn->mtu / SHARE_PKTS_PER_PROBE;
	return tern_max(wait_ns, SLOW_PROBE_NS << tern_min(flow->probes - quick_probes, 8));
}

uint64_t tern_retry_due_ns(const struct tern_flow *flow)
{
	uint64_t longest_ns = tern_retry_longest_ns(flow->transport);
	uint64_t wait_ns;

	if (tern_unlikely(flow->port_closed) && tern_conn_connected(flow->conn))
		return flow->probe_from_ns + tern_min(RECHECK_PORT_NS, longest_ns);
	/* With nothing to repair, a probe only asks whether the peer is alive. */
	if (flow->conn->state == TERN_CONN_CONNECTED && !flow->tx.oldest && !flow->checking_alive)
		return tern_max(flow->probe_from_ns, flow->silent_since_ns) + longest_ns;
	wait_ns = tern_min(back_off_ns(flow), longest_ns);
	return flow->probe_from_ns + (flow->probes ? with_jitter_ns(flow, wait_ns) : wait_ns);
}

static enum tern_overdue classify(const struct tern_flow *flow)
{
	if (flow->transport->now_ns - flow->silent_since_ns > LONG_OVERDUE_NS)
		return TERN_OVERDUE_LONG;
	return tern_conn_is_newcomer(flow->conn) ? TERN_OVERDUE_NEWCOMER : TERN_OVERDUE_FAMILIAR;
}

uint64_t tern_retry_turn_ns(struct tern_flow *flow)
{
	struct tern_transport *transport = flow->transport;
	uint64_t crowd = 0, wait_ns;

	tern_retry_not_overdue(flow);
	flow->overdue = classify(flow);
	transport->overdue_flows[flow->overdue]++;
	/* Repairing one loss, and confirming a death, must not wait for other peers' troubles. */
	if ((flow->overdue == TERN_OVERDUE_FAMILIAR && !flow->probes) ||
	    (flow->port_closed && tern_conn_connected(flow->conn)))
		return 0;
	for (int kind = TERN_OVERDUE_FAMILIAR; kind <= flow->overdue; kind++)
		crowd += transport->overdue_flows[kind];
	wait_ns = tern_min(tern_excess(crowd, CROWD_FREE_FLOWS) * CROWD_PROBE_GAP_NS,
			   within_timeout_ns(transport, CROWD_WAIT_MAX_NS));
	return flow->probe_from_ns + with_jitter_ns(flow, wait_ns);
}
