/*
 * The transport: reliable channels (channel.h) to every peer of one link. This is its only public
 * header. The caller serialises all calls on a transport and its channels.
 */
#pragma once
#include "channel.h"
#include "link/link.h"

/* All that the transport takes from the world around it. */
struct tern_peer_stats;

struct tern_transport_config {
	struct tern_link *link;		   /* already bound; outlives the transport */
	uint64_t (*now_ns)(void *context); /* monotonic */
	uint64_t (*random)(void *context); /* not guessable from outside */
	/* Gets the last counts of each peer that is forgotten; may be NULL. */
	void (*on_forgotten)(void *context, const struct tern_peer_stats *stats);
	void *context;
	uint64_t peer_timeout_ns; /* silence after which a peer is dead; 0 is never */
	uint64_t idle_timeout_ns; /* idle time after which a connection is retired; 0 is never */
	uint64_t linger_ns;	  /* how long closing waits for acks */
	const void *key;	  /* the job key, read only while opening; sodium_init has run */
	size_t key_len;		  /* 0: no key */
};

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
	uint32_t slot; /* of its channel */
	bool connected;
};

struct tern_transport;

/* NULL without memory. config is copied. */
struct tern_transport *tern_transport_open(const struct tern_transport_config *config);

/* The channels' user, if there was one, has detached. The link is the caller's to close. */
void tern_transport_close(struct tern_transport *transport);

struct tern_channel_set *tern_transport_channels(struct tern_transport *transport);

void tern_transport_stats(const struct tern_transport *transport,
			  struct tern_transport_stats *stats);

/* The first peer at or after *cursor, which starts at 0 and moves past it. False at the end. */
bool tern_transport_peer_stats(const struct tern_transport *transport, uint32_t *cursor,
			       struct tern_peer_stats *stats);
