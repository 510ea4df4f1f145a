/*
 * The congestion window of one path, in packets. It follows queueing delay and ECN, judged once per
 * round trip, and loss that comes with a queue or is sustained. A signal counts only while backing
 * off makes it go away: competition.h and policer.h deal with the cases where it does not.
 */
#pragma once
#include "transport/competition.h"
#include "transport/policer.h"
#include "transport/standing.h"

#define TERN_WINDOW_FIRST_PKTS 16

struct tern_congestion {
	float window;
	float others_window; /* see struct tern_ack_signal */
	float slow_start_until;
	float loss_rate;      /* over about the last 256 packets */
	float undo_window;    /* from before the last cut for loss */
	uint32_t undo_losses; /* since that cut, and not yet shown to be spurious */
	uint32_t path_pkts;   /* what the path holds, at the rate of the last round */
	float drained_window; /* to go back to after a round of draining; else 0 */
	uint32_t calm_rounds, delay_cuts;
	bool ever_marked;
	uint64_t base_ns;	  /* the round trip without the queue on the way there */
	uint64_t return_queue_ns; /* the part of that which is a queue on the way back */
	uint64_t queue_ns,
		latest_queue_ns;   /* the last round's least queueing delay; the last ack's */
	uint64_t queue_seen_at_ns; /* when any ack last showed a queue */
	struct tern_standing standing;
	uint64_t cut_stamp; /* packets up to here were sent before the last cut */
	struct {
		uint64_t start_ns, end_stamp;
		uint64_t least_queue_ns, least_return_ns;
		uint32_t acked_pkts, marked_pkts;
		bool window_full;
	} round;
	struct tern_competition competition;
	struct tern_policer policer;
};

/* resume_window is where earlier traffic left it, or 0. */
void tern_congestion_init(struct tern_congestion *cc, float resume_window, uint64_t now_ns);

/* Call after sending. A window that is not in use must not grow. */
static inline void tern_congestion_on_sent(struct tern_congestion *cc, uint32_t in_flight_pkts)
{
	if (2 * in_flight_pkts >= (uint32_t)cc->window)
		cc->round.window_full = true;
}

/* May raise rtt->min_ns, when a lasting delay turns out not to be ours. */
void tern_congestion_on_ack(struct tern_congestion *cc, struct tern_rtt *rtt,
			    const struct tern_ack_signal *signal);
void tern_congestion_on_loss(struct tern_congestion *cc, uint64_t lost_stamp, uint64_t last_stamp,
			     uint64_t now_ns);

/* So many packets that were taken for lost had arrived. */
void tern_congestion_on_spurious(struct tern_congestion *cc, uint32_t pkts);

/* How many packets may leave back to back: about a millisecond's worth. */
uint32_t tern_congestion_burst_pkts(const struct tern_congestion *cc, const struct tern_rtt *rtt);

/* The gap to leave after each packet; 0 where acks are clock enough. */
uint64_t tern_congestion_gap_ns(const struct tern_congestion *cc);
