/* What one seed is about: its network, its hosts, and how often each thing happens. */
#pragma once
#include "sim/process.h"

enum sim_action {
	SIM_MESSAGE,
	SIM_SECOND_HALF, /* the receive for an earlier send, or the send for an earlier receive */
	SIM_PEEK,
	SIM_REDEEM,
	SIM_CANCEL,
	SIM_MULTI_RECV,
	SIM_RMA,
	SIM_ATOMIC,
	SIM_DEFER,
	SIM_COLLECTIVE,
	SIM_CLOSE_REGION,
	SIM_CHANGE_DIRECTORY,
	SIM_REOPEN_TX, /* closes its transmit context, and opens it again */
	SIM_FLUSH,

	SIM_FIRST_FAULT,
	SIM_PARTITION = SIM_FIRST_FAULT,
	SIM_SWITCH_OFF,
	SIM_REJECT,
	SIM_RIVAL, /* a TCP flow */
	SIM_PAUSE,
	SIM_CRASH,
	SIM_CLOSE,
	SIM_SHRINK_PATH,
	SIM_CUT_ROUTE,
	SIM_FORGE,
	SIM_STARVE, /* turns failing allocations on or off */
	SIM_IDLE,
	SIM_ACTIONS,
};

struct sim_mix {
	uint32_t steps;
	uint32_t weights[SIM_ACTIONS];
	uint64_t gap_ns; /* the longest between two steps */
	double burst;	 /* the share of steps with no gap at all */
	double hub;	 /* the share of operations aimed at host 0 */
	double repeat;	 /* the share between the same hosts as the last */

	size_t largest;
	uint32_t tags;
	double tagged, wildcard, directed, misfit, deferred;
	double inject, data, silent, fence, more, violation;

	uint64_t outage_ns; /* the longest partition or pause */
	double starvation;
	struct sim_process_config *configs; /* by host */
};

/* Opens the world of a seed, and starts most of its processes. */
void sim_mix_open(struct sim_mix *mix, uint64_t seed);

enum sim_action sim_mix_draw_action(const struct sim_mix *mix);

/* Starts a process on the host unless it has one, or memory fails. */
void sim_mix_start(const struct sim_mix *mix, struct sim_host *host);
