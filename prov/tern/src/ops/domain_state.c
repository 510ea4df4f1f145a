#include "ops/domain_state.h"

#include "ops/receive.h"
#include "ops/trigger.h"
#include "ops/tx_op.h"

/* Enough for a few thousand operations in flight to cost no allocation. */
#define CACHED_OPS 4096

void tern_domain_state_init(struct tern_domain_state *domain, struct tern_regions *regions)
{
	tern_pool_init(&domain->tx_ops, sizeof(struct tern_tx_op), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&domain->receives, sizeof(struct tern_receive), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&domain->events, sizeof(struct tern_completion), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	domain->regions = regions;
	tern_tasks_init(&domain->tasks);
	tern_pool_init(&domain->triggers, tern_trigger_size, 0, TERN_TRIGGERS_LIMIT);
	tern_list_init(&domain->work);
	tern_contexts_init(&domain->work_contexts);
	domain->triggers_added = 0;
}

void tern_domain_state_trim(struct tern_domain_state *domain)
{
	tern_pool_trim(&domain->tx_ops);
	tern_pool_trim(&domain->receives);
	tern_pool_trim(&domain->events);
	tern_hash_trim(&domain->work_contexts.table);
}

bool tern_domain_state_in_use(const struct tern_domain_state *domain)
{
	return domain->tx_ops.in_use || domain->receives.in_use || domain->events.in_use ||
	       domain->triggers.in_use;
}

void tern_domain_state_fini(struct tern_domain_state *domain)
{
	TERN_ASSERT(!tern_domain_state_in_use(domain));
	tern_domain_state_trim(domain);
}
