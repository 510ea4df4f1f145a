/* What the applications of a random world do. */
#pragma once
#include "sim/mix.h"

void sim_workload_open(void);

/* Takes an action below SIM_FIRST_FAULT, if it can. The process is awake. */
void sim_workload_act(const struct sim_mix *mix, enum sim_action action,
		      struct sim_process *process, struct sim_host *peer);
