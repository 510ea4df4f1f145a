/* The statistics that transport.h offers. */
#include "transport/state.h"

void tern_transport_stats(const struct tern_transport *transport,
			  struct tern_transport_stats *stats)
{
	*stats = transport->stats;
	stats->peers = transport->conns.count;
	stats->active_peers = transport->timers.count;
}

bool tern_transport_peer_stats(const struct tern_transport *transport, uint32_t *cursor,
			       struct tern_peer_stats *stats)
{
	const struct tern_conn_table *conns = &transport->conns;
	const struct tern_conn *conn = NULL;
	const struct tern_flow *flow;

	while (!conn && *cursor < tern_conn_slots(conns))
		conn = tern_conn_at(conns, (*cursor)++);
	if (!conn)
		return false;
	flow = tern_conn_flow(conn);
	*stats = (struct tern_peer_stats){
		.addr = conn->dest.addr,
		.traffic = conn->traffic,
		.rtt_ns = conn->rtt.mean_ns,
		.min_rtt_ns = conn->rtt.min_ns,
		.window_pkts = (uint32_t)(flow ? flow->tx.cc.window : conn->resume_window),
		.datagram_size = conn->mtu,
		.slot = conn->channel.slot,
		.connected = tern_conn_connected(conn),
	};
	return true;
}
