/* A whole world, from its start to the audit of its end. Tests include this header alone. */
#pragma once
#include <rdma/fi_errno.h>

#include "sim/atomic.h"
#include "sim/history.h"
#include "sim/memory.h"
#include "sim/receive.h"
#include "sim/rival.h"
#include "sim/rma.h"

/* A clean network of hosts with no processes yet. */
void sim_open(uint64_t seed, uint32_t host_count);

/* Ends loss, partitions, failed allocations and refused sends. Paths keep their MTU. */
void sim_heal(void);

/* Waits for paused processes, and posts a receive for every message that is still on offer. */
void sim_offer_receives(void);

/*
 * Receives every message that is still on offer, and requires every operation to end. Receives that
 * nothing matches are cancelled.
 */
void sim_drain(void);

void sim_wait_for_closes(void);

/* Heals, drains, closes every process, audits the ledger and the heap, and frees the world. */
void sim_close(void);
