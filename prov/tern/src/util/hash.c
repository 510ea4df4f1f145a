#include "util/hash.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t tern_hash_bytes(const void *bytes, size_t len, uint64_t seed)
{
	return (uint32_t)XXH3_64bits_withSeed(bytes, len, seed);
}

uint32_t tern_hash_pair(uint64_t a, uint64_t b, uint64_t seed)
{
	const uint64_t key[] = { a, b };

	return (uint32_t)XXH3_64bits_withSeed(key, sizeof(key), seed);
}

static void use_buckets(struct tern_hash *table, struct tern_list *buckets, size_t count)
{
	table->buckets = buckets;
	table->mask = (uint32_t)(count - 1);
	for (size_t i = 0; i < count; i++)
		tern_list_init(&buckets[i]);
}

void tern_hash_init(struct tern_hash *table)
{
	table->count = 0;
	table->multiplier = UINT64_C(1) << 32;
	table->skipped_nodes = 0;
	use_buckets(table, table->first_buckets, TERN_HASH_MIN_BUCKETS);
}

void tern_hash_clear(struct tern_hash *table)
{
	if (table->buckets != table->first_buckets)
		free(table->buckets);
	tern_hash_init(table);
}

void tern_hash_trim(struct tern_hash *table)
{
	if (!table->count)
		tern_hash_clear(table);
}

/* Leaves the head of nodes dangling. */
static void distribute(struct tern_hash *table, struct tern_list *nodes)
{
	tern_list_for_each(link, nodes) {
		uint32_t hash = tern_container_of(link, struct tern_hash_node, link)->hash;

		tern_list_append(tern_hash_bucket(table, hash), link);
	}
}

void tern_hash_grow(struct tern_hash *table)
{
	size_t old_count = (size_t)table->mask + 1;
	struct tern_list *old = table->buckets;
	struct tern_list *buckets = malloc(2 * old_count * sizeof(*buckets));

	if (!buckets)
		return;
	use_buckets(table, buckets, 2 * old_count);
	for (size_t i = 0; i < old_count; i++)
		distribute(table, &old[i]);
	if (old != table->first_buckets)
		free(old);
}

void tern_hash_reshuffle(struct tern_hash *table)
{
	struct tern_list nodes;

	tern_list_init(&nodes);
	for (size_t i = 0; i <= table->mask; i++)
		while (!tern_list_empty(&table->buckets[i]))
			tern_list_append(&nodes, tern_list_shift(&table->buckets[i]));
	table->multiplier = (table->multiplier + 1) * UINT64_C(0x9e3779b97f4a7c15);
	table->skipped_nodes = 0;
	distribute(table, &nodes);
}
