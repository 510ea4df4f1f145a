/* The state of a peer with traffic. It is made on demand, and freed after a short rest. */
#pragma once
#include "channel.h"
#include "transport/congestion.h"
#include "transport/conn.h"
#include "transport/queue_delay.h"
#include "transport/ranges.h"
#include "util/heap.h"
#include "util/invariant.h"

enum tern_packet_state {
	TERN_PACKET_IN_FLIGHT,
	TERN_PACKET_LOST,
	TERN_PACKET_ARRIVED
};

/* A numbered packet, until the cumulative ack passes it: how to build it again. */
struct tern_packet {
	struct tern_packet *next;
	struct tern_list link; /* on in_flight or lost, by its state */
	struct tern_tx_item *records, *bulk;
	uint64_t bulk_offset;
	uint64_t stamp; /* of its last sending */
	uint32_t seq;
	uint16_t order, bulk_len, body_len;
	uint8_t state, resends, next_piece;
	uint8_t followers; /* the further packets that it stands for; see run.h */
	bool as_probe;
};

/* Control packets that wait for the link to have room. */
enum tern_owed {
	TERN_OWE_ACK = 1 << 0,
	TERN_OWE_PROBE = 1 << 1, /* by the peer's state: a request, ping, retire or goodbye */
	TERN_OWE_CONFIRM = 1 << 2,
	TERN_OWE_SIZE_PROBE = 1 << 3,
};

/* Why a flow's answer may be late. Each kind's retries yield to those of the kinds before it. */
enum tern_overdue {
	TERN_NOT_OVERDUE,
	TERN_OVERDUE_FAMILIAR, /* the peer was talking until just now */
	TERN_OVERDUE_NEWCOMER,
	TERN_OVERDUE_LONG,
	TERN_OVERDUE_KINDS,
};

struct tern_flow_tx {
	/* Tx items with something unsent. The first two hold records, the others bare payload. */
	struct tern_list urgent, records, short_bulk, long_bulk;
	uint64_t queued_bytes;
	const struct tern_tx_item *last_record; /* only compared: it may be gone */
	uint8_t fills;				/* counts packets, to give each queue its turn */
	uint64_t lone_epoch; /* the progress call after which a send last left by itself */
	uint32_t held_posts; /* since the flow last had a turn */
	uint64_t polled_at_bytes;

	struct tern_packet *oldest, *newest; /* all that are unacked, by sequence */
	struct tern_list in_flight, lost;    /* in the order they were sent */
	struct tern_list refused; /* lost, with records that the stalled peer cannot take yet */
	bool peer_stalled;
	uint64_t stalled_stamp; /* packets up to here may have been refused, rather than lost */
	uint32_t in_flight_pkts;
	uint32_t unsolicited_pkts; /* since we last asked for an ack */
	uint32_t advised_bytes;	   /* our share of the peer's receive queue */
	bool probe_allowed;	   /* one resend may ignore the window */
	uint64_t last_stamp, echo_stamp;
	uint64_t echoable_stamp; /* of the last data packet or ping */
	struct tern_queue_delay queue_delay;
	uint64_t paced_until_ns;
	uint64_t stuck_since_ns; /* when the oldest packet became that, or last had an excuse */
	struct tern_congestion cc;

	/* The peer lacks what is in flight from before this stamp, as we learnt at that time. */
	uint64_t missing_stamp, missing_at_ns;
	uint64_t reorder_due_ns;
	uint32_t reorder_window_ns;
};

struct tern_flow_rx {
	struct tern_ranges ranges;
	struct tern_list held;	 /* copies of packets that wait for their turn, by sequence */
	struct tern_list pieces; /* packets that have arrived in part */
	uint16_t frames_done;	 /* of the packet whose turn it is, when handing up stalled */
	bool stalled;

	bool has_echo, echo_wait_unknown, answers_promptly, awaiting_reply;
	bool after_pause; /* there was one before some packet since our last ack */
	uint32_t echo;
	uint32_t first_transit_ticks; /* of that packet: our clock less its stamp */
	uint64_t arrived_ns;
	uint64_t echo_at_ns, data_at_ns;
	uint64_t ack_due_ns;
	struct tern_list delayed_link;
	uint32_t share_epoch;
	uint32_t largest_len;	    /* of the datagrams that counted for a share */
	struct tern_control report; /* the counts for the next control packet */
};

struct tern_mtu_search {
	uint64_t sent_ns;
	uint64_t due_ns; /* when the probe has failed; with none out, when to search again */
	uint16_t size;	 /* being tried, or 0 */
	uint16_t too_large;
	uint8_t tries;
};

struct tern_flow {
	struct tern_transport *transport;
	struct tern_conn *conn;
	struct tern_list ready_link; /* on the transport's list while it has something to send */
	struct tern_heap_node timer;
	uint8_t owed;
	uint16_t unaudited; /* calls to skip before the next walk, in builds with assertions */

	bool checking_alive; /* the peer must answer although nothing waits on it */
	bool excused;	     /* this silence has had its fresh chance */
	bool port_closed;    /* by ICMP, and the peer has not been heard from since */
	uint8_t overdue;     /* enum tern_overdue */
	uint32_t probes;     /* unanswered, in a row */
	uint64_t probe_from_ns;
	uint64_t silent_since_ns, port_closed_ns;
	uint64_t give_up_ns; /* while leaving */

	struct tern_flow_tx tx;
	struct tern_flow_rx rx;
	struct tern_mtu_search mtu;

	/* A reset or ICMP report that takes effect once earlier datagrams have been read. */
	struct tern_list doomed_link;
	uint32_t doom_kind;
	uint64_t doom_unseen_after_ns;

	struct tern_active_channel channel; /* last: its user's state follows */
};

static inline struct tern_flow *tern_flow_of(const struct tern_active_channel *channel)
{
	return tern_container_of(channel, struct tern_flow, channel);
}

/* NULL while there is no traffic. */
static inline struct tern_flow *tern_conn_flow(const struct tern_conn *conn)
{
	return conn->channel.active ? tern_flow_of(conn->channel.active) : NULL;
}

/* NULL without memory. */
struct tern_flow *tern_flow_open(struct tern_transport *transport, struct tern_conn *conn);

/* Frees it, and its peer if nothing else holds that. Tx items are forgotten, not touched. */
void tern_flow_close(struct tern_flow *flow);

/*
 * Ends the connection, or the attempt at one, and tells the layer above. The flow stays. No peer
 * can have seen the tx items that were first sent after unseen_after_ns.
 */
void tern_flow_lose(struct tern_flow *flow, enum tern_cause_kind kind, uint32_t detail,
		    uint64_t unseen_after_ns);

/* Pings a connected peer until it answers. If it never does, the connection is lost as usual. */
void tern_flow_check_alive(struct tern_flow *flow);

/* Asserts that the flow's counts agree with its queues. It walks them, so only now and then. */
#if TERN_ASSERTING
void tern_flow_assert_consistent(struct tern_flow *flow);
#else
#define tern_flow_assert_consistent(flow) ((void)(flow))
#endif

static inline bool tern_flow_has_queued(const struct tern_flow *flow)
{
	return flow->tx.queued_bytes;
}

/* Whether the peer has acknowledged all that there was to send. */
static inline bool tern_flow_drained(const struct tern_flow *flow)
{
	return !flow->tx.oldest && !tern_flow_has_queued(flow);
}

/* Whether nothing waits on the peer or is held for it. */
static inline bool tern_flow_quiet(const struct tern_flow *flow)
{
	return tern_flow_drained(flow) && !flow->channel.expected_answers &&
	       !flow->rx.ranges.count && !flow->rx.stalled && !flow->checking_alive;
}
