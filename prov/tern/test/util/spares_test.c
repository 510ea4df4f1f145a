#include "util/spares.h"

#include <criterion/criterion.h>

#include "sim/memory.h"

static void needs_caching(void)
{
	if (!TERN_CACHING)
		cr_skip_test("nothing is cached under AddressSanitizer");
}

TestSuite(spares, .init = needs_caching);

static void get_and_put(struct tern_spares *spares, size_t size)
{
	void *block = tern_spares_get(spares, size);

	cr_assert_not_null(block);
	tern_spares_put(spares, block, size);
}

Test(spares, a_block_goes_to_one_request_of_its_own_size)
{
	struct tern_spares spares = { 0 };
	void *block;

	get_and_put(&spares, 5000);
	get_and_put(&spares, 6000);
	sim_memory.failure_share = 1;
	cr_assert_null(tern_spares_get(&spares, 5001));
	cr_assert_not_null(block = tern_spares_get(&spares, 5000));
	cr_assert_null(tern_spares_get(&spares, 5000));
	get_and_put(&spares, 6000);
	sim_memory.failure_share = 0;
	tern_spares_put(&spares, block, 5000);
	tern_spares_trim(&spares);
	cr_assert_eq(sim_memory.blocks, 0);
}

Test(spares, the_oldest_make_way)
{
	struct tern_spares spares = { 0 };

	for (size_t i = 0; i <= TERN_SPARES_MAX; i++)
		get_and_put(&spares, 5000 + i);
	cr_assert_eq(sim_memory.blocks, TERN_SPARES_MAX);
	sim_memory.failure_share = 1;
	cr_assert_null(tern_spares_get(&spares, 5000));
	get_and_put(&spares, 5001);
	sim_memory.failure_share = 0;
	tern_spares_trim(&spares);
}

Test(spares, small_and_huge_blocks_are_not_kept)
{
	struct tern_spares spares = { 0 };

	get_and_put(&spares, TERN_SPARE_MIN_BYTES - 1);
	get_and_put(&spares, TERN_SPARE_MAX_BYTES + 1);
	cr_assert_eq(sim_memory.blocks, 0);
}
