/*
 * The transport: reliable channels (channel.h) to every peer of one link. This is its only public
 * header. The caller serialises all calls on a transport and its channels.
 */
#pragma once
#include "channel.h"
#include "cipher/cipher.h"
#include "link/link.h"

/* All that the transport takes from the world around it. */
struct tern_peer_stats;

struct tern_transport_config {
	struct tern_link *link;		   /* already bound; outlives the transport */
	uint64_t (*now_ns)(void *context); /* monotonic */
	uint64_t (*random)(void *context); /* not guessable from outside */
	/* Gets the last counts of each peer that is forgotten; may be NULL. */
	void (*on_forgotten)(void *context, const struct tern_peer_stats *stats);
	/* Whether the application has this address. NULL: it has them all. */
	bool (*is_listed)(void *context, const struct tern_addr *addr);
	void *context;
	uint64_t keepalive_ns; /* between pings to an idle peer; 0 is never */
	bool keepalive_to_all; /* or only where a firewall or a NAT is likely */
	uint8_t paths;	       /* source ports to a peer on each rail; at most TERN_SOURCE_PORTS */
	uint8_t context_index; /* our place in a scalable endpoint, which peers are told; or 0 */
	uint64_t peer_timeout_ns; /* silence after which a peer is dead; 0 is never */
	uint64_t idle_timeout_ns; /* idle time after which a connection is retired; 0 is never */
	uint64_t linger_ns;	  /* how long closing waits for acks */
	const void *key;	  /* the job key, read only while opening; sodium_init has run */
	size_t key_len;		  /* 0: no key */
	/* By their ids, those that it has. With a key and any of them, it encrypts where it can. */
	const struct tern_cipher *ciphers[TERN_CIPHER_COUNT];
	bool must_encrypt; /* and refuses any other peer; needs a key and a cipher */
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
	uint64_t failovers;  /* paths that fell silent while another worked */
	uint64_t rebindings; /* peers that were followed to a new address */
	uint64_t keepalives;
	uint64_t deaths; /* connections and attempts that ended other than by goodbye or retiring */
	uint64_t peers, active_peers; /* at present */
};

struct tern_peer_stats {
	struct tern_addr addr;
	struct tern_traffic traffic;
	uint64_t rtt_ns, min_rtt_ns;
	uint32_t window_pkts, datagram_size;
	uint32_t paths, failed_paths; /* those in use; those that would be, but do not answer */
	uint32_t slot;		      /* of its channel */
	uint8_t cipher;		      /* of its last connection: enum tern_cipher_id */
	bool connected;
	bool on_shortcut; /* its last connection went that way */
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

/*
 * A shortcut carries a connection's items by other means, where both ends have one with the same
 * tag. It does so by changing the active channel's ops. The connection still gives it identity,
 * news of the peer's death or restart, and its end.
 */
struct tern_shortcut {
	const struct tern_shortcut_ops *ops;
	uint16_t tag;
};

/* The type of the records that two shortcuts exchange over their connection. */
#define TERN_SHORTCUT_RECORD 0x0f

struct tern_shortcut_news {
	uint64_t heard_ns;	      /* when the peer was last heard */
	uint64_t asked_ns;	      /* when the shortcut last began to wait for an ack */
	enum tern_cause_kind failure; /* unless TERN_CAUSE_NONE, it ends the connection */
};

/* Calls about such connections. The channel is active. They may queue items, but not post. */
struct tern_shortcut_ops {
	/* Nothing has been sent on it yet. The ids are fresh, and signed with any job key. */
	void (*connected)(struct tern_shortcut *shortcut, struct tern_channel *channel,
			  uint64_t local_id, uint64_t remote_id);
	/* Precedes the upcall of the same name. */
	void (*activated)(struct tern_shortcut *shortcut, struct tern_channel *channel);
	/* These two replace the upcalls, for TERN_SHORTCUT_RECORD. */
	enum tern_verdict (*record)(struct tern_shortcut *shortcut, struct tern_channel *channel,
				    const struct tern_frame *frame);
	void (*settled)(struct tern_shortcut *shortcut, struct tern_channel *channel);
	/* Precedes each look at the connection's deadlines. */
	struct tern_shortcut_news (*check)(struct tern_shortcut *shortcut,
					   struct tern_channel *channel, uint64_t now_ns);
	/* Precedes the lost upcall. It must give the channel its own ops back. */
	void (*ending)(struct tern_shortcut *shortcut, struct tern_channel *channel);

	/* About no one connection, and from no upcall: a post has run a round of the transport. */
	void (*round_in_post)(struct tern_shortcut *shortcut);
};

/* Call before the first connection. The shortcut outlives the last. */
void tern_transport_set_shortcut(struct tern_transport *transport, struct tern_shortcut *shortcut);

/* The rest is for the shortcut. These four are the calls of struct tern_channel_set_ops. */
bool tern_transport_progress(struct tern_transport *transport);
void tern_transport_flush(struct tern_transport *transport);
const struct tern_addr *tern_transport_address(const struct tern_channel *channel);
unsigned int tern_transport_status(const struct tern_channel *channel);

uint32_t tern_transport_peer_count(const struct tern_transport *transport);

/* Takes back the next item that a new connection has queued. NULL if there is none. */
struct tern_tx_item *tern_transport_take_queued(struct tern_active_channel *channel);

/* For the statistics: the connection goes that way, and has carried this much. */
void tern_transport_note_shortcut(struct tern_active_channel *channel);
void tern_transport_count_sent(struct tern_active_channel *channel, uint64_t bytes);
void tern_transport_count_received(struct tern_active_channel *channel, uint64_t bytes);

/* Has the next round look at the connection's deadlines. */
void tern_transport_check_soon(struct tern_active_channel *channel);

/* Sends a datagram that means nothing, and wakes the peer. Not from within an upcall. */
void tern_transport_nudge(struct tern_active_channel *channel);

/* Loses the connection. Not from within an upcall. */
void tern_transport_fail(struct tern_active_channel *channel, enum tern_cause_kind kind);
