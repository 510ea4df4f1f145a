/* What goes wrong in a random world, beyond the steady loss and delay of its network. */
#pragma once
#include "sim/mix.h"

/* Takes an action from SIM_FIRST_FAULT on. The process is awake. */
void sim_faults_act(const struct sim_mix *mix, enum sim_action action, struct sim_process *process);
