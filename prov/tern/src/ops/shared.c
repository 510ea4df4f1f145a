#include "ops/shared.h"

#include "ops/receive.h"
#include "ops/service.h"
#include "ops/transmit.h"

/* Enough for a few thousand operations in flight to cost no allocation. */
#define CACHED_OPS 4096

/* Keys are the application's choice, not a stranger's, so the hash needs no secret. */
static uint32_t hash_of(uint64_t key)
{
	return tern_hash_pair(key, 0, 0);
}

void tern_shared_init(struct tern_shared *shared)
{
	tern_pool_init(&shared->transmits, sizeof(struct tern_transmit), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&shared->receives, sizeof(struct tern_receive), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_pool_init(&shared->events, sizeof(struct tern_completion), CACHED_OPS,
		       TERN_DOMAIN_OPS_LIMIT);
	tern_hash_init(&shared->regions);
}

void tern_shared_trim(struct tern_shared *shared)
{
	tern_pool_trim(&shared->transmits);
	tern_pool_trim(&shared->receives);
	tern_pool_trim(&shared->events);
}

void tern_shared_fini(struct tern_shared *shared)
{
	TERN_ASSERT(!shared->transmits.in_use && !shared->receives.in_use);
	TERN_ASSERT(!shared->events.in_use);
	tern_shared_trim(shared);
	tern_hash_clear(&shared->regions);
}

struct tern_region *tern_region_find(struct tern_shared *shared, uint64_t key)
{
	tern_hash_for_each(link, &shared->regions, hash_of(key)) {
		struct tern_region *region = tern_container_of(link, struct tern_region, node.link);

		if (region->key == key)
			return region;
	}
	return NULL;
}

int tern_region_add(struct tern_shared *shared, struct tern_region *region)
{
	if (tern_region_find(shared, region->key))
		return -FI_ENOKEY;
	tern_list_init(&region->uses);
	tern_hash_insert(&shared->regions, &region->node, hash_of(region->key));
	return 0;
}

bool tern_region_remove(struct tern_shared *shared, struct tern_region *region)
{
	bool in_use = !tern_list_empty(&region->uses);

	tern_hash_remove(&shared->regions, &region->node);
	while (!tern_list_empty(&region->uses))
		tern_service_withdraw(
			tern_list_first(&region->uses, struct tern_region_use, link)->service);
	return in_use;
}
