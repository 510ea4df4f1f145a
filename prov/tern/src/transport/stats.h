/* What the transport counts. */
#pragma once
#include "link/link.h"

enum tern_drop {
	TERN_DROP_MALFORMED, /* too short, or an impossible length, type or ack */
	TERN_DROP_VERSION,
	TERN_DROP_UNKNOWN_ID, /* for no connection of ours: stale, or a stranger's */
	TERN_DROP_DUPLICATE,
	TERN_DROP_AUTH,
	TERN_DROP_BAD_FRAME, /* a frame with an impossible length, offset or id, or over credit */
	TERN_DROP_NO_ROOM,   /* a limit or a failed allocation; the sender tries again */
	TERN_DROP_COUNT,
};

/* Packets and bytes are whole datagrams, headers and resends included. */
struct tern_traffic {
	uint64_t tx_pkts, tx_bytes, rx_pkts, rx_bytes;
	uint64_t resent_pkts, spurious_pkts;
};

struct tern_transport_stats {
	struct tern_traffic traffic;
	uint64_t drops[TERN_DROP_COUNT];
	uint64_t congestion_marks; /* ECN marks that peers reported */
	uint64_t connects;
	uint64_t deaths; /* connections and attempts that ended other than by goodbye or retiring */
	uint64_t peers, active_peers; /* at present */
};

struct tern_peer_stats {
	struct tern_addr addr;
	struct tern_traffic traffic;
	uint64_t rtt_ns, min_rtt_ns;
	uint32_t window_pkts, datagram_size;
	bool connected;
};
