/* The transport's private state, and the calls that its units share. */
#pragma once
#include "transport/auth.h"
#include "transport/backlog.h"
#include "transport/flow.h"
#include "transport/share.h"
#include "transport/transport.h"
#include "util/invariant.h"
#include "util/pool.h"

/* How soon to try again when the link is full or memory is short. */
#define TERN_RETRY_NS (50 * TERN_US)
/* The same, once the link has stalled. */
#define TERN_STALLED_RETRY_NS (2 * TERN_MS)

struct tern_transport {
	struct tern_channel_set set;
	struct tern_transport_config config;
	const struct tern_channel_upcalls *upcalls;
	void *upcall_context;
	uint64_t now_ns; /* as last read */
	uint64_t epoch;	 /* counts the application's progress calls */
	struct tern_list ready, doomed;
	bool blocked;		       /* the last flush met a full link or a lack of memory */
	struct tern_heap timers;       /* has every flow */
	struct tern_list delayed_acks; /* every flow that holds one back, and some that did */
	uint64_t round_ns;
	uint32_t lone_posts; /* since the last round */
	struct tern_backlog backlog;
	uint32_t overdue_flows[TERN_OVERDUE_KINDS];
	uint64_t drained_ns; /* when the link was last seen empty */
	bool waits_unknown;  /* what is being read may have lain in this host for long */
	struct tern_conn_table conns;
	struct tern_pool packets;
	struct tern_share share;
	uint64_t held_bytes;
	struct tern_transport_stats stats;

	uint64_t incarnation, born_ns;
	struct tern_auth auth;
	struct tern_list offers; /* oldest first */
	uint32_t offer_count;
	uint32_t doomed_reads; /* datagrams read since a flow was doomed */
	uint64_t refusals_paid_ns;
	uint64_t housekeeping_due_ns; /* the next sweep, or an offer's expiry */
	uint64_t sweep_due_ns;
	uint32_t sweep_slot;
	bool closing;
	uint64_t linger_until_ns;
};

/* Loses every connection and frees it, whoever holds it, and sends nothing. */
void tern_transport_abort(struct tern_transport *transport);

/* Finds or adds a peer; NULL without memory. Take a reference, open its flow, or reap it. */
struct tern_conn *tern_transport_conn(struct tern_transport *transport,
				      const struct tern_addr *addr);

/* Frees the peer unless it has a connection, a flow, an offer or a reference. */
void tern_transport_reap(struct tern_transport *transport, struct tern_conn *conn);

/* After an application's call has queued tx items: sends them now, or holds them for packing. */
void tern_transport_post(struct tern_flow *flow, bool more_follows);

/* These implement the calls of the same names in struct tern_channel_set_ops. */
bool tern_transport_progress(struct tern_transport *transport);
void tern_transport_flush(struct tern_transport *transport);
void tern_transport_send_acks(struct tern_transport *transport);
uint64_t tern_transport_due_ns(const struct tern_transport *transport);

static inline uint64_t tern_transport_clock(struct tern_transport *transport)
{
	return transport->now_ns = transport->config.now_ns(transport->config.context);
}

static inline void tern_transport_drop(struct tern_transport *transport, enum tern_drop why)
{
	transport->stats.drops[why]++;
}

/* NULL without memory. */
static inline struct tern_flow *tern_transport_flow(struct tern_transport *transport,
						    struct tern_conn *conn)
{
	return tern_likely(conn->channel.active) ? tern_flow_of(conn->channel.active)
						 : tern_flow_open(transport, conn);
}

/* The next flush looks at this flow. */
static inline void tern_flow_ready(struct tern_flow *flow)
{
	if (tern_list_empty(&flow->ready_link))
		tern_list_append(&flow->transport->ready, &flow->ready_link);
}

static inline void tern_flow_owe(struct tern_flow *flow, uint8_t owed)
{
	flow->owed |= owed;
	tern_flow_ready(flow);
}

/* Adds to one field of struct tern_traffic, for the peer and for the endpoint. */
#define TERN_TALLY(flow, field, amount)                                                            \
	((flow)->conn->traffic.field += (amount),                                                  \
	 (flow)->transport->stats.traffic.field += (amount))

/* No peer has a flow: each flow has a timer. */
static inline bool tern_transport_idle(const struct tern_transport *transport)
{
	return !transport->timers.count;
}
