#include "ops/regions.h"

#include "ops/target_op.h"

/* Only the application inserts keys, so the hash needs no secret seed. */
static uint32_t hash_of(uint64_t key)
{
	return tern_hash_pair(key, 0, 0);
}

void tern_regions_init(struct tern_regions *regions)
{
	tern_hash_init(&regions->table);
	regions->set_locked = NULL;
}

void tern_regions_fini(struct tern_regions *regions)
{
	tern_hash_clear(&regions->table);
}

struct tern_region *tern_region_find(const struct tern_regions *regions, uint64_t key)
{
	tern_hash_for_each(link, &regions->table, hash_of(key)) {
		struct tern_region *region = tern_container_of(link, struct tern_region, node.link);

		if (region->key == key)
			return region;
	}
	return NULL;
}

int tern_region_add(struct tern_regions *regions, struct tern_region *region)
{
	if (tern_region_find(regions, region->key))
		return -FI_ENOKEY;
	tern_list_init(&region->uses);
	tern_hash_insert(&regions->table, &region->node, hash_of(region->key));
	return 0;
}

bool tern_region_remove(struct tern_regions *regions, struct tern_region *region)
{
	bool in_use = !tern_list_empty(&region->uses);

	tern_hash_remove(&regions->table, &region->node);
	while (!tern_list_empty(&region->uses))
		tern_target_op_withdraw(
			tern_list_first(&region->uses, struct tern_region_use, link)->target_op);
	return in_use;
}
