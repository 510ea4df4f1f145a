/* The counts of the peers that an endpoint has forgotten, kept for FI_TERN_STATS. */
#pragma once
#include "transport/transport.h"

/* One more displaces the peer that lost the fewest packets, and of those sent the least. */
#define TERN_CLOSED_PEERS_MAX 1024

/* All zeroes is an empty set. */
struct tern_closed_peers {
	struct tern_peer_stats *items;
	uint32_t count;
	uint64_t omitted; /* displaced, or not kept for lack of memory */
};

/* A peer that has closed before has its traffic added up. */
void tern_closed_peers_add(struct tern_closed_peers *closed, const struct tern_peer_stats *peer);
void tern_closed_peers_free(struct tern_closed_peers *closed);
