/*
 * Collectives, outside the ledger. Each result is checked, as is that no member finishes before all
 * have called, that nothing fails without a fault, and that nothing hangs with one.
 */
#pragma once
#include "ops/group.h"
#include "sim/process.h"

struct sim_group;

void sim_collectives_open(void);

/* Of the processes on these hosts. None of them has joined yet. */
struct sim_group *sim_group_new(struct sim_host *const *hosts, uint32_t size);

/* Adds a collective on 32-bit sums to the calls that each member is to make. */
void sim_group_plan(struct sim_group *group, enum fi_collective_op kind, size_t count,
		    uint32_t root);

/* The member joins, or makes its next call. False if it has none, or cannot now. */
bool sim_group_step(struct sim_group *group, uint32_t rank);

/* The member closes its group, whatever is under way. */
void sim_group_desert(struct sim_group *group, uint32_t rank);

/* How many of the member's calls have ended, and the last one's completion. */
uint32_t sim_group_ended(const struct sim_group *group, uint32_t rank,
			 struct tern_completion *last);

/* Some steps in a group that it draws, with blocks of up to largest bytes in all. */
void sim_collectives_act(size_t largest);

/* Checks an entry and returns true, if it is a collective's. */
bool sim_collectives_take(const struct tern_completion *entry);

/* Makes the calls that are left, waits for all, and closes every group. */
void sim_collectives_drain(void);
