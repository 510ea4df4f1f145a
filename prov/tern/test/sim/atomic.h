/*
 * Atomics, in short streams from one process to one region. Afterwards, some choice of which failed
 * operations took effect must explain every fetched value and the final memory, with each of the
 * others applied once and in order.
 */
#pragma once
#include "sim/ledger.h"

/*
 * Posts a random atomic on at most post.len bytes, and at least one element. It never fetches with
 * FI_INJECT. NULL if the engine refused for now.
 */
struct sim_op *sim_atomic(struct sim_process *process, struct sim_post post);
