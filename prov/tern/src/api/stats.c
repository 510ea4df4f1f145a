#include "api/stats.h"

#include <stdio.h>
#include <string.h>

#include "api/post.h"

/* Each way. More would crowd the other peers out of the list of operations. */
#define LISTED_PER_PEER 4

#define TRAFFIC(traffic)                                                                           \
	.tx_pkts = (traffic).tx_pkts, .tx_bytes = (traffic).tx_bytes,                              \
	.rx_pkts = (traffic).rx_pkts, .rx_bytes = (traffic).rx_bytes,                              \
	.resent_pkts = (traffic).resent_pkts, .spurious_pkts = (traffic).spurious_pkts

static const char *link_name(const struct tern_domain *domain)
{
	uint32_t format = domain->device.addr_format;

	if (domain->settings.link.choice == TERN_LINK_CORE)
		return "core";
	return format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6 ? "udp" : "verbs";
}

void tern_stats_of_ep(const struct tern_ep *ep, struct fi_tern_ep_stats *stats)
{
	const struct tern_link *link = ep->polled.link;
	struct tern_pending posted = { 0 };
	struct tern_engine_stats engine;
	struct tern_transport_stats transport;
	struct tern_local_stats local = { 0 };

	if (ep->shm)
		tern_local_stats(ep->shm, &local);
	tern_pending_posted(ep->polled.engine, &posted);
	tern_engine_stats(ep->polled.engine, &engine);
	tern_transport_stats(ep->transport, &transport);
	*stats = (struct fi_tern_ep_stats){
		.size = sizeof(*stats),
		.gso = link->gso,
		.gro = link->gro,
		.rx_capacity_bytes = link->rx_capacity_bytes,
		.max_datagram = link->max_datagram,
		.send_errors = link->send_errors,
		TRAFFIC(transport.traffic),
		.congestion_marks = transport.congestion_marks,
		.drop_malformed = transport.drops[TERN_DROP_MALFORMED],
		.drop_version = transport.drops[TERN_DROP_VERSION],
		.drop_unknown_id = transport.drops[TERN_DROP_UNKNOWN_ID],
		.drop_duplicate = transport.drops[TERN_DROP_DUPLICATE],
		.drop_auth = transport.drops[TERN_DROP_AUTH],
		.drop_bad_frame = transport.drops[TERN_DROP_BAD_FRAME] + local.bad_frames,
		.drop_no_room = transport.drops[TERN_DROP_NO_ROOM],
		.connects = transport.connects,
		.deaths = transport.deaths,
		.peers = transport.peers,
		.active_peers = transport.active_peers,
		.unexpected_msgs = engine.unexpected_msgs,
		.unexpected_bytes = engine.unexpected_bytes,
		.unexpected_peak_bytes = engine.unexpected_peak_bytes,
		.waiting_message = posted.counts[TERN_WAITS_MESSAGE],
		.local_peers = local.peers,
		.local_tx_bytes = local.tx_bytes,
		.local_rx_bytes = local.rx_bytes,
		.single_copy_bytes = local.pulled_bytes,
		.shared_bytes = local.shared_bytes,
		.rails = tern_max(link->rail_count, 1),
		.failovers = transport.failovers,
		.rebindings = transport.rebindings,
		.keepalives = transport.keepalives,
	};
	tern_device_format(&ep->domain->device, link->name.bytes, stats->address,
			   sizeof(stats->address));
	snprintf(stats->link, sizeof(stats->link), "%s", link_name(ep->domain));
	memcpy(stats->interface_advice, ep->domain->interface_advice, FI_TERN_ADVICE_MAX);
}

void tern_stats_from_transport(const struct tern_ep *ep, const struct tern_peer_stats *peer,
			       struct fi_tern_peer_stats *stats)
{
	const struct tern_directory *directory = &ep->av->table.directory;

	*stats = (struct fi_tern_peer_stats){
		.size = sizeof(*stats),
		.fi_addr = directory->reverse(directory, &peer->addr),
		.connected = peer->connected,
		TRAFFIC(peer->traffic),
		.rtt_ns = peer->rtt_ns,
		.min_rtt_ns = peer->min_rtt_ns,
		.window_pkts = peer->window_pkts,
		.datagram_size = peer->datagram_size,
		.local = peer->on_shortcut,
		.paths = peer->paths,
		.failed_paths = peer->failed_paths,
	};
	snprintf(stats->cipher, sizeof(stats->cipher), "%s", tern_cipher_name(peer->cipher));
	tern_device_format(&ep->domain->device, peer->addr.bytes, stats->address,
			   sizeof(stats->address));
}

bool tern_stats_of_peer(const struct tern_ep *ep, uint32_t *cursor,
			struct fi_tern_peer_stats *stats, struct tern_pending *pending)
{
	const uint64_t *counts = pending->counts;
	struct tern_peer_stats peer;

	if (!tern_transport_peer_stats(ep->transport, cursor, &peer))
		return false;
	tern_stats_from_transport(ep, &peer, stats);
	memset(pending->counts, 0, sizeof(pending->counts));
	tern_pending_of_peer(ep->polled.engine, peer.slot, LISTED_PER_PEER, pending);
	stats->waiting_connection = counts[TERN_WAITS_CONNECTION];
	stats->waiting_credit = counts[TERN_WAITS_CREDIT];
	stats->waiting_fence = counts[TERN_WAITS_FENCE];
	stats->waiting_window = counts[TERN_WAITS_WINDOW];
	stats->waiting_ack = counts[TERN_WAITS_ACK];
	stats->waiting_match = counts[TERN_WAITS_MATCH];
	stats->waiting_reply = counts[TERN_WAITS_REPLY];
	stats->waiting_payload = counts[TERN_WAITS_PAYLOAD];
	return true;
}

/* Checks the arguments of either call, and takes the lock if they are good. */
static int enter(struct tern_ep *ep, bool present, size_t size)
{
	if (!present || size < sizeof(uint64_t))
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "statistics: an argument is NULL, or the size too small\n");
	tern_lane_lock_fast(&ep->member);
	if (ep->polled.engine)
		return 0;
	tern_lane_unlock(&ep->member);
	return tern_ep_not_enabled();
}

/* Both structs start with their size. */
static void hand_over(void *to, size_t size, const void *from, size_t known)
{
	uint64_t filled = tern_min(size, known);

	memset(to, 0, size);
	memcpy(to, from, filled);
	memcpy(to, &filled, sizeof(filled));
}

static int ep_stats(struct fid_ep *fid, struct fi_tern_ep_stats *out, size_t size)
{
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	struct fi_tern_ep_stats stats;
	int ret = enter(ep, out, size);

	if (ret)
		return ret;
	tern_stats_of_ep(ep, &stats);
	tern_lane_unlock(&ep->member);
	hand_over(out, size, &stats, sizeof(stats));
	return 0;
}

static int peer_stats(struct fid_ep *fid, uint64_t *cursor, struct fi_tern_peer_stats *out,
		      size_t size)
{
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	struct fi_tern_peer_stats stats;
	int ret = enter(ep, cursor && out, size);
	uint32_t next;
	bool found;

	if (ret)
		return ret;
	next = tern_min(*cursor, UINT32_MAX);
	found = tern_stats_of_peer(ep, &next, &stats, &(struct tern_pending){ 0 });
	tern_lane_unlock(&ep->member);
	if (!found)
		return -FI_ENODATA;
	*cursor = next;
	hand_over(out, size, &stats, sizeof(stats));
	return 0;
}

int tern_stats_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	static struct fi_tern_ops_stats stats_ops = { sizeof(stats_ops), ep_stats, peer_stats };

	if (!name || strcmp(name, FI_TERN_STATS_OPS) != 0)
		return tern_no_ops_open(fid, name, flags, ops, context);
	if (!ops)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_open_ops: the result is NULL\n");
	*ops = &stats_ops;
	return tern_check_flags("fi_open_ops", flags, 0);
}
