/*
 * Collectives. A group runs its collectives one at a time, in the order posted, from a task
 * (tasks.h). Once one fails, so do all later ones, here and on the other members.
 */
#pragma once
#include "ops/engine.h"
#include "ops/schedule.h"

struct tern_group_config {
	const fi_addr_t *members; /* by rank; copied */
	uint32_t size, rank;
	/* The same on every member, and for no other membership. The n-th joins of one identity
	 * meet. */
	uint64_t identity;
	/*
	 * Reports the join: 0 once every member has joined, or a positive FI_E*. It must not call
	 * the engine. If it returns false, it is called again later.
	 */
	bool (*on_joined)(void *context, int err);
	void *context;
};

struct tern_group;

/* 0, -FI_EINVAL for an unknown or repeated address, -FI_ENOSPC at a limit, or -FI_ENOMEM. */
int tern_group_join(struct tern_engine *engine, const struct tern_group_config *config,
		    struct tern_group **joining);

/* Unfinished collectives end with FI_ECANCELED, and their buffers are not touched again. */
void tern_group_close(struct tern_group *group);

/* The rank of the member with this index, or the group's size. */
uint32_t tern_group_rank_of(const struct tern_group *group, fi_addr_t index);

/*
 * The arguments must be valid. The completion goes to the transmit queue, and to counter unless
 * that is NULL. flags may hold FI_COMPLETION and a completion level. 0, -FI_EAGAIN or -FI_ENOMEM.
 */
int tern_group_post(struct tern_group *group, const struct tern_collective_args *args,
		    struct tern_counter *counter, void *context, uint64_t flags);
