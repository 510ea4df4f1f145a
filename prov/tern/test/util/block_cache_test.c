#include "util/block_cache.h"

#include <criterion/criterion.h>

#include "sim/memory.h"

static void needs_caching(void)
{
	if (!TERN_CACHING)
		cr_skip_test("nothing is cached under AddressSanitizer");
}

TestSuite(block_cache, .init = needs_caching);

static void get_and_put(struct tern_block_cache *cache, size_t size)
{
	void *block = tern_block_cache_get(cache, size);

	cr_assert_not_null(block);
	tern_block_cache_put(cache, block, size);
}

Test(block_cache, a_block_goes_to_one_request_of_its_own_size)
{
	struct tern_block_cache cache = { 0 };
	void *block;

	get_and_put(&cache, 5000);
	get_and_put(&cache, 6000);
	sim_memory.failure_share = 1;
	cr_assert_null(tern_block_cache_get(&cache, 5001));
	cr_assert_not_null(block = tern_block_cache_get(&cache, 5000));
	cr_assert_null(tern_block_cache_get(&cache, 5000));
	get_and_put(&cache, 6000);
	sim_memory.failure_share = 0;
	tern_block_cache_put(&cache, block, 5000);
	tern_block_cache_trim(&cache);
	cr_assert_eq(sim_memory.blocks, 0);
}

Test(block_cache, the_oldest_make_way)
{
	struct tern_block_cache cache = { 0 };

	for (size_t i = 0; i <= TERN_CACHED_BLOCKS_MAX; i++)
		get_and_put(&cache, 5000 + i);
	cr_assert_eq(sim_memory.blocks, TERN_CACHED_BLOCKS_MAX);
	sim_memory.failure_share = 1;
	cr_assert_null(tern_block_cache_get(&cache, 5000));
	get_and_put(&cache, 5001);
	sim_memory.failure_share = 0;
	tern_block_cache_trim(&cache);
}

Test(block_cache, small_and_huge_blocks_are_not_kept)
{
	struct tern_block_cache cache = { 0 };

	get_and_put(&cache, TERN_CACHED_BLOCK_MIN_BYTES - 1);
	get_and_put(&cache, TERN_CACHED_BLOCK_MAX_BYTES + 1);
	cr_assert_eq(sim_memory.blocks, 0);
}
