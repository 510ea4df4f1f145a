/* The transport's private state for one endpoint. */
#pragma once
#include "transport/active_conn.h"
#include "transport/auth.h"
#include "transport/backlog.h"
#include "transport/share.h"
#include "util/hash.h"
#include "util/pool.h"

/* A comment that names a unit says who writes the fields below it. */
struct tern_transport {
	/* Fixed once the channels' user has attached. */
	struct tern_channel_set set;
	struct tern_transport_config config;
	const struct tern_channel_ops *channel_ops;
	const struct tern_channel_upcalls *upcalls;
	void *upcall_context;
	struct tern_shortcut *shortcut; /* or NULL */
	uint64_t incarnation, born_ns;
	struct tern_auth auth;
	uint8_t ciphers; /* a bit for each that we offer; 0 if we never encrypt */
	/* If we encrypt: the packet being sealed, and the one last opened, in the clear. */
	uint8_t *tx_plain, *rx_plain;

	/* Any unit, through the calls below. */
	uint64_t now_ns; /* as last read */
	struct tern_transport_stats stats;

	/* schedule */
	struct tern_list ready;	      /* connections with something to send */
	struct tern_heap timers;      /* has every active connection */
	uint64_t housekeeping_due_ns; /* the next sweep, or an offer's expiry */

	/* round */
	uint64_t progress_calls; /* the application's */
	uint64_t drained_ns;	 /* when the link was last seen empty */
	uint32_t lone_posts;	 /* since the last round */
	bool blocked;		 /* the last flush met a full link or a lack of memory */
	bool waits_unknown;	 /* what is being read may have waited long in this host */
	struct tern_backlog backlog;

	/* lifecycle */
	struct tern_conn_table conns;

	/* sent */
	struct tern_pool packets;

	/* ack */
	struct tern_list delayed_acks; /* every connection that delays one, and some that did */
	struct tern_share share;

	/* sequence */
	uint64_t held_bytes;

	/* retry */
	uint32_t overdue_conns[TERN_OVERDUE_KINDS];

	/* offer */
	struct tern_list offers; /* oldest first */
	uint32_t offer_count;

	/* reset */
	struct tern_list pending_resets;
	uint32_t reads_since_reset; /* datagrams read since that list was last empty */
	uint64_t reply_limiter_ns;  /* each reply to a stranger moves it ahead of the clock */

	/* multipath */
	struct tern_hash parked;    /* the path sets of idle connections, by slot */
	struct tern_list evictable; /* most of those, oldest first */
	uint32_t evictable_count;

	/* keepalive, and close, which sweeps for it */
	uint64_t keepalive_due_ns;
	uint32_t keepalive_slot;
	bool keepalive_needed; /* by some connection, since this sweep began */

	/* close */
	uint64_t sweep_due_ns;
	uint32_t sweep_slot;
	bool closing;
	uint64_t linger_until_ns;
};

static inline uint64_t tern_transport_clock(struct tern_transport *transport)
{
	return transport->now_ns = transport->config.now_ns(transport->config.context);
}

/* What we are called by a peer that reaches us at this rail or alias. */
static inline const struct tern_addr *tern_transport_name(const struct tern_transport *transport,
							  uint8_t local)
{
	const struct tern_link *link = transport->config.link;

	return link->aliases ? &link->aliases[local] : &link->name;
}

static inline void tern_transport_drop(struct tern_transport *transport, enum tern_drop why)
{
	transport->stats.drops[why]++;
}

/* Adds to one field of struct tern_traffic, for the peer and for the endpoint. */
#define TERN_COUNT_TRAFFIC(active, field, amount)                                                  \
	((active)->conn->traffic.field += (amount),                                                \
	 (active)->transport->stats.traffic.field += (amount))

/* Whether no connection is active. */
static inline bool tern_transport_idle(const struct tern_transport *transport)
{
	return !transport->timers.count;
}
