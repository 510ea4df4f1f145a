/* Checks that a world is not merely correct in the end, but never starves or thrashes on the way.
 */
#pragma once
#include "sim/process.h"

/* Every host runs a process and the network has healed. Runs until all transmits have ended. */
void sim_health_check_starvation(void);

/* The datagrams so far must be explained by new data, and by a slow trickle for each active peer.
 */
void sim_health_check_work(void);
