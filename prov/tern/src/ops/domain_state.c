#include "ops/domain_state.h"

#include "ops/receive.h"
#include "ops/target_op.h"
#include "ops/trigger.h"
#include "ops/tx_op.h"

/* Enough for a few thousand operations in flight to cost no allocation. */
#define CACHED_OPS 4096

/* Only the application inserts keys, so the hash needs no secret seed. */
static uint32_t hash_of(uint64_t key)
{
	return tern_hash_pair(key, 0, 0);
}

void tern_domain_state_init(struct tern_domain_state *domain)
{
	tern_pool_init(&domain->tx_ops, sizeof(struct tern_tx_op), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&domain->receives, sizeof(struct tern_receive), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&domain->events, sizeof(struct tern_completion), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_hash_init(&domain->regions);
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

void tern_domain_state_fini(struct tern_domain_state *domain)
{
	TERN_ASSERT(!domain->tx_ops.in_use && !domain->receives.in_use);
	TERN_ASSERT(!domain->events.in_use && !domain->triggers.in_use);
	tern_domain_state_trim(domain);
	tern_hash_clear(&domain->regions);
}

struct tern_region *tern_region_find(struct tern_domain_state *domain, uint64_t key)
{
	tern_hash_for_each(link, &domain->regions, hash_of(key)) {
		struct tern_region *region = tern_container_of(link, struct tern_region, node.link);

		if (region->key == key)
			return region;
	}
	return NULL;
}

int tern_region_add(struct tern_domain_state *domain, struct tern_region *region)
{
	if (tern_region_find(domain, region->key))
		return -FI_ENOKEY;
	tern_list_init(&region->uses);
	tern_hash_insert(&domain->regions, &region->node, hash_of(region->key));
	return 0;
}

bool tern_region_remove(struct tern_domain_state *domain, struct tern_region *region)
{
	bool in_use = !tern_list_empty(&region->uses);

	tern_hash_remove(&domain->regions, &region->node);
	while (!tern_list_empty(&region->uses))
		tern_target_op_withdraw(
			tern_list_first(&region->uses, struct tern_region_use, link)->target_op);
	return in_use;
}
