/*
 * What engines share that run under one lock: pools of operations, tasks, and deferred work. A
 * domain has one for each of its lanes.
 */
#pragma once
#include "ops/contexts.h"
#include "ops/regions.h"
#include "ops/tasks.h"

struct tern_domain_state {
	struct tern_pool tx_ops, receives, events;
	struct tern_regions *regions;
	struct tern_tasks tasks;
	struct tern_pool triggers;
	struct tern_list work; /* deferred, and not yet started */
	struct tern_contexts work_contexts;
	uint32_t triggers_added;
};

void tern_domain_state_init(struct tern_domain_state *domain, struct tern_regions *regions);

/* Whether an operation or an unread completion still comes from one of its pools. */
bool tern_domain_state_in_use(const struct tern_domain_state *domain);

/* Frees the cached operations. */
void tern_domain_state_trim(struct tern_domain_state *domain);

/* Every engine is closed, and every completion freed. */
void tern_domain_state_fini(struct tern_domain_state *domain);
