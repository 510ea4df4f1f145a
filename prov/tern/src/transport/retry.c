#include "transport/retry.h"

/* For GOODBYE and RETIRE: no latency depends on them, and a close asks every peer at once. */
#define CLOSE_PROBE_MIN_NS (500 * TERN_US)

/* Probes may add a quarter to our share of the peer's queue. Further ones wait a time slice. */
#define SHARE_PKTS_PER_PROBE 4
#define SLOW_PROBE_NS (4 * TERN_MS)

/* After a report that the peer's port is closed. */
#define RECHECK_PORT_NS (250 * TERN_MS)

/* Beyond so many overdue peers, an endpoint sends about 100 probes a second in all. */
#define UNLIMITED_CONNS 8
#define SHARED_PROBE_GAP_NS (10 * TERN_MS)
#define SHARED_WAIT_MAX_NS (4 * TERN_SECOND)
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
static uint64_t with_jitter_ns(const struct tern_active_conn *active, uint64_t wait_ns)
{
	uint64_t seed = active->transport->conns.seed + active->conn->channel.slot +
			active->retry.probe_from_ns;

	return wait_ns - wait_ns / 1024 * (seed * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

bool tern_retry_within_share(const struct tern_active_conn *active)
{
	return active->loss.advertised_bytes >= (uint64_t)(active->retry.probes + 1) *
							active->multipath.best->info->mtu *
							SHARE_PKTS_PER_PROBE;
}

static uint64_t back_off_ns(const struct tern_active_conn *active)
{
	const struct tern_conn *conn = active->conn;
	const struct tern_path_info *info = active->multipath.best->info;
	uint64_t wait_ns = tern_rtt_probe_ns(&info->rtt, active->retry.probes);
	uint32_t quick_probes;

	if (tern_unlikely(conn->state > TERN_CONN_CONNECTED))
		return tern_max(wait_ns, CLOSE_PROBE_MIN_NS << tern_min(active->retry.probes, 6));
	if (tern_likely(tern_retry_within_share(active)) || conn->state != TERN_CONN_CONNECTED)
		return wait_ns;
	quick_probes = active->loss.advertised_bytes / info->mtu / SHARE_PKTS_PER_PROBE;
	return tern_max(wait_ns, SLOW_PROBE_NS << tern_min(active->retry.probes - quick_probes, 8));
}

/* The longest probe timeout of the paths that have packets in flight, or 0. */
static uint64_t in_flight_wait_ns(const struct tern_active_conn *active)
{
	uint64_t wait_ns = 0;

	for (const struct tern_path *path = &active->path; path; path = path->next)
		if (path->sent.in_flight_pkts)
			wait_ns = tern_max(wait_ns, tern_rtt_probe_ns(&path->info->rtt, 0));
	return wait_ns;
}

uint64_t tern_retry_due_ns(const struct tern_active_conn *active)
{
	const struct tern_path *best = active->multipath.best;
	uint64_t longest_ns = tern_retry_longest_ns(active->transport);
	uint64_t wait_ns;

	if (tern_unlikely(active->liveness.port_closed) && tern_conn_connected(active->conn))
		return active->retry.probe_from_ns + tern_min(RECHECK_PORT_NS, longest_ns);
	/* With nothing to repair, a probe only asks whether the peer is alive. */
	if (active->conn->state == TERN_CONN_CONNECTED && !active->sent.oldest &&
	    !active->liveness.checking_alive)
		return tern_max(active->retry.probe_from_ns, active->liveness.silent_since_ns) +
		       longest_ns;
	wait_ns = back_off_ns(active);
	/* Then it is not the best path that we wait for, but pacing, or a slower path. */
	if (tern_unlikely(!best->sent.in_flight_pkts))
		wait_ns = tern_max(
			wait_ns + tern_excess(best->pacer.until_ns, active->retry.probe_from_ns),
			in_flight_wait_ns(active));
	wait_ns = tern_min(wait_ns, longest_ns);
	return active->retry.probe_from_ns +
	       (active->retry.probes ? with_jitter_ns(active, wait_ns) : wait_ns);
}

static enum tern_overdue classify(const struct tern_active_conn *active)
{
	if (active->transport->now_ns - active->liveness.silent_since_ns > LONG_OVERDUE_NS)
		return TERN_OVERDUE_LONG;
	return tern_conn_is_new(active->conn) ? TERN_OVERDUE_NEW : TERN_OVERDUE_RECENT;
}

uint64_t tern_retry_turn_ns(struct tern_active_conn *active)
{
	struct tern_transport *transport = active->transport;
	uint64_t competitors = 0, wait_ns;

	tern_retry_not_overdue(active);
	active->retry.overdue = classify(active);
	transport->overdue_conns[active->retry.overdue]++;
	/* Repairing one loss, and confirming a death, must not wait for other peers' probes. */
	if ((active->retry.overdue == TERN_OVERDUE_RECENT && !active->retry.probes) ||
	    (active->liveness.port_closed && tern_conn_connected(active->conn)))
		return 0;
	for (int kind = TERN_OVERDUE_RECENT; kind <= active->retry.overdue; kind++)
		competitors += transport->overdue_conns[kind];
	wait_ns = tern_min(tern_excess(competitors, UNLIMITED_CONNS) * SHARED_PROBE_GAP_NS,
			   within_timeout_ns(transport, SHARED_WAIT_MAX_NS));
	return active->retry.probe_from_ns + with_jitter_ns(active, wait_ns);
}

bool tern_retry_crowded(const struct tern_transport *transport)
{
	uint64_t overdue = 0;

	for (size_t kind = 0; kind < TERN_OVERDUE_KINDS; kind++)
		overdue += transport->overdue_conns[kind];
	return overdue > UNLIMITED_CONNS;
}

void tern_retry_restart(struct tern_active_conn *active)
{
	active->retry.probe_from_ns = active->transport->now_ns;
	tern_schedule_timer(active, tern_retry_due_ns(active));
}

void tern_retry_probe(struct tern_active_conn *active, uint8_t pending)
{
	tern_schedule_control(
		active, pending | (active->conn->unconfirmed && tern_conn_connected(active->conn)
					   ? TERN_PENDING_CONFIRM
					   : 0));
	tern_retry_restart(active);
}
