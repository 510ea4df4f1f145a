/* The statistics that transport.h offers. */
#include "transport/multipath.h"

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
	const struct tern_active_conn *active;
	const struct tern_path_info *info;

	while (!conn && *cursor < tern_conn_slots(conns))
		conn = tern_conn_at(conns, (*cursor)++);
	if (!conn)
		return false;
	active = tern_conn_active(conn);
	info = active ? active->multipath.best->info : &conn->path_info;
	*stats = (struct tern_peer_stats){
		.addr = conn->path_info.dest.addr,
		.traffic = conn->traffic,
		.rtt_ns = info->rtt.mean_ns,
		.min_rtt_ns = info->rtt.min_ns,
		.window_pkts = active ? (uint32_t)active->multipath.best->congestion.window
				      : info->resume_window,
		.datagram_size = info->mtu,
		.slot = conn->channel.slot,
		.cipher = conn->cipher,
		.connected = tern_conn_connected(conn),
		.on_shortcut = conn->on_shortcut,
	};
	tern_multipath_stats(transport, conn, stats);
	return true;
}
