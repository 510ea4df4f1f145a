/*
 * Notices a queue that loss-based traffic such as TCP keeps full, by Copa's test: flows that follow
 * delay can shorten their queue together. They try that in a trial, at the start of each epoch and
 * whenever the queue is longer than any of them tolerates. If it stays, giving way further would
 * only starve the flow. It then follows loss until the next epoch, as CUBIC does (RFC 9438).
 */
#pragma once
#include "transport/ack_signal.h"

#define TERN_WINDOW_MIN_PKTS 0.0625f

/* All zeroes is the initial state. */
struct tern_competition {
	bool competing;
	bool overflowed;      /* we have lost a packet to the full queue, while competing */
	bool confirmed;	      /* the last scheduled trial failed while competing */
	uint8_t false_alarms; /* in a row */
	uint8_t failures_to_ignore;
	uint32_t failed_trials; /* scheduled ones, in a row */
	uint64_t overloaded_until_ns;
	uint32_t competing_epochs; /* in a row */
	uint64_t first_round_ns, epoch_end_ns;
	uint64_t join_until_ns;	 /* the end of this epoch's scheduled trial; 0 once we took part */
	float peak_window;	 /* since the last trial */
	uint64_t peak_queue_ns;	 /* in this epoch */
	uint64_t limit_ns;	 /* a queue that grows past this was not full; or TERN_NEVER */
	uint64_t least_queue_ns; /* that trials found while competing */
	uint64_t start_queue_ns; /* that the last of them found */
	uint64_t plateau_ns;	 /* when CUBIC would be back at the window of the last loss */
	struct {
		uint64_t start_ns; /* 0 if there is none */
		uint64_t bar_ns;   /* the queue must get below this */
		float window, least_window;
		uint32_t rounds, held_rounds;
		int32_t votes; /* positive if a third of its late rounds were below the bar */
		uint64_t late_peak_ns;
		bool scheduled;
		bool decides; /* or else it only makes room for the trials of others */
	} trial;
};

enum tern_competition_verdict {
	TERN_FOLLOW_DELAY,
	TERN_AIM_LOW, /* follow delay, with a fifth of the usual target */
	TERN_HOLD,
	TERN_START_COMPETING, /* from trial.window */
	TERN_COMPETE,
	TERN_STOP_COMPETING, /* a false alarm: go back to trial.window */
};

/* A round whose least queueing delay was measured. */
struct tern_round_summary {
	uint64_t queue_ns, round_trip_ns;
	uint64_t short_ns; /* a queue this short starves nobody */
	uint64_t floor_ns,
		ceiling_ns; /* the delay that the largest and smallest windows tolerate */
	float window, loss_rate;
	float flow_window; /* with those of the connection's other paths */
};

/* Whether the flow is doing anything but following delay as usual. */
static inline bool tern_competition_active(const struct tern_competition *competition)
{
	return competition->competing || competition->trial.start_ns;
}

enum tern_competition_verdict tern_competition_judge(struct tern_competition *competition,
						     const struct tern_round_summary *round,
						     const struct tern_ack_signal *signal);

/* A packet was lost behind a queue. */
void tern_competition_on_overflow(struct tern_competition *competition, float window,
				  uint64_t now_ns);

/* The window has just lost so many packets, while competing or on starting to. */
void tern_competition_on_cut(struct tern_competition *competition, float pkts, uint64_t now_ns);

/* What the window gains in one round of competing. */
float tern_competition_step(const struct tern_competition *competition,
			    const struct tern_round_summary *round, uint64_t now_ns);
