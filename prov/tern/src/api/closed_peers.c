#include "api/closed_peers.h"

#include <stdlib.h>
#include <string.h>

static uint64_t lost_pkts(const struct tern_peer_stats *peer)
{
	return tern_excess(peer->traffic.resent_pkts, peer->traffic.spurious_pkts);
}

static bool tells_less(const struct tern_peer_stats *peer, const struct tern_peer_stats *than)
{
	if (lost_pkts(peer) != lost_pkts(than))
		return lost_pkts(peer) < lost_pkts(than);
	return peer->traffic.tx_bytes < than->traffic.tx_bytes;
}

static void merge(struct tern_peer_stats *kept, const struct tern_peer_stats *later)
{
	struct tern_traffic earlier = kept->traffic;

	*kept = *later;
	kept->traffic.tx_pkts += earlier.tx_pkts;
	kept->traffic.tx_bytes += earlier.tx_bytes;
	kept->traffic.rx_pkts += earlier.rx_pkts;
	kept->traffic.rx_bytes += earlier.rx_bytes;
	kept->traffic.resent_pkts += earlier.resent_pkts;
	kept->traffic.spurious_pkts += earlier.spurious_pkts;
}

/* The array doubles whenever its count is a power of two. */
static bool make_room(struct tern_closed_peers *closed)
{
	struct tern_peer_stats *items;

	if (closed->count & (closed->count - 1))
		return true;
	items = reallocarray(closed->items, tern_max(2 * (uint64_t)closed->count, 1),
			     sizeof(*items));
	if (items)
		closed->items = items;
	return items;
}

void tern_closed_peers_add(struct tern_closed_peers *closed, const struct tern_peer_stats *peer)
{
	struct tern_peer_stats *least = NULL;

	/* Skip peers that only began a handshake, so that they do not cost a search each. */
	if (!peer->traffic.tx_pkts && !peer->traffic.rx_pkts)
		return;
	for (uint32_t i = 0; i < closed->count; i++) {
		struct tern_peer_stats *item = &closed->items[i];

		if (!memcmp(&item->addr, &peer->addr, sizeof(peer->addr))) {
			merge(item, peer);
			return;
		}
		if (!least || tells_less(item, least))
			least = item;
	}
	if (closed->count < TERN_CLOSED_PEERS_MAX && make_room(closed)) {
		closed->items[closed->count++] = *peer;
		return;
	}
	closed->omitted++;
	if (least && tells_less(least, peer))
		*least = *peer;
}

void tern_closed_peers_free(struct tern_closed_peers *closed)
{
	free(closed->items);
	*closed = (struct tern_closed_peers){ 0 };
}
