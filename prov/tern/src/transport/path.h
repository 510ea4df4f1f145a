/*
 * A path is one way to reach a peer: a link and an address, with their own round trip, loss
 * detection, congestion window and datagram size. A connection starts with one; see multipath.h.
 */
#pragma once
#include "transport/congestion.h"
#include "transport/queue_delay.h"
#include "util/list.h"

/* The part of a path that an idle connection keeps. */
struct tern_path_info {
	struct tern_dest dest;
	struct tern_rtt rtt; /* updated by loss */
	uint16_t mtu,
		mtu_limit;	/* by mtu: the datagram size in use; the most that both ends take */
	uint16_t resume_window; /* by lifecycle: the congestion window when traffic last ended */
	struct {
		bool unmarked;	/* by our own decision, whatever the peer asks */
		uint8_t period; /* when it last fell back */
	} fallback;
};

struct tern_echo {
	bool valid, wait_unknown;
	bool after_pause;	      /* some packet since our last ack followed a pause */
	uint32_t stamp;		      /* the latest received */
	uint32_t first_transit_ticks; /* of the packet after the pause: our clock less its stamp */
	uint64_t arrived_ns;
	uint64_t delay_from_ns; /* the ack delay that we report counts from here */
};

struct tern_mtu_search {
	uint64_t sent_ns;
	uint64_t due_ns; /* when the probe times out; with none in flight, when to search again */
	uint16_t size;	 /* being probed, or 0 */
	uint16_t too_large;
	uint8_t tries;
	bool unsent; /* the probe waits for the connection's turn */
};

/* The mean and the least of a few delays. */
struct tern_delays {
	uint64_t sum_ns, least_ns;
	uint32_t count;
};

struct tern_path_role {
	bool wanted; /* for data; any other is only tried out, or answered on */
	bool works;  /* it has been answered on, and has not fallen silent since */
	bool usable; /* both, and not kept in reserve */
};

/* As in struct tern_active_conn, each group is written only by the unit that it is named after. */
struct tern_path {
	struct tern_link *link;
	struct tern_path_info *info;
	struct tern_path *next; /* of the connection */
	uint8_t index;		/* in its path set */
	uint8_t label;		/* our rail and port */
	uint8_t far_rail;

	struct tern_path_role multipath;

	/* A stamp is a send time, made unique so that it also orders the path's packets. */
	struct {
		uint64_t last_stamp;
		uint64_t echoable_stamp; /* of the last data packet or ping */
		uint64_t awaited_stamp; /* of the first of those that left with all others echoed */
	} output;
	struct {
		struct tern_list in_flight; /* by stamp */
		uint32_t in_flight_pkts;
		uint32_t arrived_pkts; /* in all, modulo 2^32 */
	} sent;
	struct {
		uint32_t unsolicited_pkts; /* sent since we last asked for an ack */
	} send;
	struct {
		uint64_t until_ns; /* no data leaves before this */
	} pacer;
	struct {
		uint64_t echo_stamp; /* the latest that the peer has seen */
		struct tern_queue_delay queue_delay;
		/* What is in flight from before this stamp had not arrived by that time. */
		uint64_t missing_stamp, missing_at_ns;
		uint64_t reorder_due_ns;
		uint32_t reorder_window_ns;
		uint32_t counted_pkts; /* of sent.arrived_pkts, those that congestion was told of */
	} loss;
	struct {
		uint64_t stamp; /* packets up to here may have been refused, rather than lost */
	} stall;
	struct {
		struct tern_echo echo;
		struct tern_control counts; /* for the next control packet */
		bool owed;		    /* something has arrived on it since its last ack */
	} ack;
	struct {
		uint8_t lost_batches; /* in a row */
	} fallback;
	struct tern_congestion congestion;
	struct tern_mtu_search mtu;
	struct {
		uint64_t heard_ns, answered_ns; /* its last packet, and its last new echo */
		uint64_t probed_ns;
		uint8_t probes; /* unanswered, in a row */
		bool claimed; /* a packet has come by its unproven address, and earns one challenge
			       */
		bool stands_in; /* it is wanted only because another has failed */
	} failover;
	struct {
		bool candidate, on_trial;
		uint64_t sampled_stamp;
		struct tern_delays delays;
		uint32_t ticked_pkts, reviewed_pkts; /* sent.arrived_pkts at those times */
	} spread;
};
