/* A TCP flow that shares a host's bottleneck and policer. Its window follows CUBIC (RFC 9438). */
#pragma once
#include "sim/network.h"

#define SIM_RIVAL_PACKET_BYTES 1472

struct sim_rival {
	struct sim_host *to;
	uint64_t delivered_bytes;
	uint64_t unsent_pkts;
	double window, peak_window, reno_window;
	uint64_t cut_at_ns; /* 0 in slow start */
	uint32_t in_flight_pkts;
	struct sim_rival *next;
};

/* It ends after so many packets, or with the world. */
struct sim_rival *sim_rival_start(struct sim_host *to, uint64_t pkts);

/* Stops every rival, and runs until their packets have landed. */
void sim_rivals_close(void);
