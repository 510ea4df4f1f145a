/* The whole life of one seed's world. */
#pragma once
#include "util/base.h"

struct sim_totals {
	uint64_t succeeded, failed, datagrams;
};

/* Aborts if a check fails, and otherwise adds to the totals. */
void sim_scenario_run(uint64_t seed, struct sim_totals *totals);
