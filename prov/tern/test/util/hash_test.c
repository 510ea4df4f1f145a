#include "util/hash.h"

#include <criterion/criterion.h>

#include "sim/memory.h"

#define NODES 1000
#define HASHES 50

static struct tern_hash table;
static struct tern_hash_node nodes[NODES];

static void fill(void)
{
	tern_hash_init(&table);
	for (uint32_t i = 0; i < NODES; i++)
		tern_hash_insert(&table, &nodes[i], tern_hash_pair(i % HASHES, 0, 7));
}

static void expect_insertion_order(void)
{
	for (uint32_t key = 0; key < HASHES; key++) {
		uint32_t hash = tern_hash_pair(key, 0, 7), next = key;

		tern_hash_for_each(link, &table, hash) {
			if (tern_container_of(link, struct tern_hash_node, link)->hash != hash)
				continue;
			cr_assert_eq(link, &nodes[next].link);
			next += HASHES;
		}
		cr_assert_eq(next, NODES + key);
	}
}

Test(hash, growing_keeps_equal_hashes_in_insertion_order)
{
	fill();
	cr_assert_geq(table.mask, NODES);
	expect_insertion_order();
	tern_hash_clear(&table);
	cr_assert_eq(sim_memory.blocks, 0);
}

Test(hash, reshuffling_keeps_equal_hashes_in_insertion_order)
{
	fill();
	tern_hash_reshuffle(&table);
	expect_insertion_order();
	tern_hash_grow(&table);
	expect_insertion_order();
	tern_hash_clear(&table);
}

Test(hash, inserting_works_without_memory)
{
	sim_memory.failure_share = 1;
	fill();
	cr_assert_eq(table.mask + 1, TERN_HASH_MIN_BUCKETS);
	expect_insertion_order();
	sim_memory.failure_share = 0;
}

Test(hash, only_an_empty_table_is_trimmed)
{
	fill();
	tern_hash_trim(&table);
	expect_insertion_order();
	for (size_t i = 0; i < NODES; i++)
		tern_hash_remove(&table, &nodes[i]);
	tern_hash_trim(&table);
	cr_assert_eq(sim_memory.blocks, 0);
}

Test(hash, the_seed_and_each_half_of_the_key_count)
{
	cr_assert_neq(tern_hash_pair(1, 2, 3), tern_hash_pair(2, 1, 3));
	cr_assert_neq(tern_hash_pair(1, 2, 3), tern_hash_pair(1, 2, 4));
	cr_assert_neq(tern_hash_bytes("tern", 4, 3), tern_hash_bytes("tern", 4, 4));
	cr_assert_neq(tern_hash_bytes("tern", 4, 3), tern_hash_bytes("term", 4, 3));
}
