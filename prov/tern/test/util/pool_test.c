#include "util/pool.h"

#include <criterion/criterion.h>

#include "sim/memory.h"

Test(pool, it_stops_at_its_limit_and_gives_memory_back)
{
	struct tern_pool pool;
	void *objects[8];

	tern_pool_init(&pool, 1, 2, 8);
	for (size_t i = 0; i < 8; i++)
		cr_assert_not_null(objects[i] = tern_pool_get(&pool));
	cr_assert_null(tern_pool_get(&pool));
	for (size_t i = 0; i < 8; i++)
		tern_pool_put(&pool, objects[i]);
	cr_assert_eq(pool.in_use, 0);
	cr_assert_leq(sim_memory.blocks, 2);
	tern_pool_trim(&pool);
	cr_assert_eq(sim_memory.blocks, 0);
}

Test(pool, a_failed_allocation_uses_none_of_the_limit)
{
	struct tern_pool pool;

	tern_pool_init(&pool, 64, 2, 1);
	sim_memory.failure_share = 1;
	cr_assert_null(tern_pool_get(&pool));
	cr_assert_eq(pool.in_use, 0);
	sim_memory.failure_share = 0;
}

Test(pool, reserved_objects_need_no_memory_and_go_to_nobody_else)
{
	struct tern_pool pool;
	void *object;

	tern_pool_init(&pool, 64, 2, 8);
	cr_assert(tern_pool_reserve(&pool, 5));
	cr_assert_not(tern_pool_reserve(&pool, 4));
	tern_pool_trim(&pool);
	sim_memory.failure_share = 1;
	cr_assert_null(tern_pool_get(&pool));
	cr_assert_not(tern_pool_reserve(&pool, 1));
	cr_assert_not_null(object = tern_pool_get_reserved(&pool));
	sim_memory.failure_share = 0;
	tern_pool_unreserve(&pool, 4);
	tern_pool_put(&pool, object);
	cr_assert_eq(pool.in_use, 0);
	cr_assert_leq(sim_memory.blocks, 2);
	tern_pool_trim(&pool);
	cr_assert_eq(sim_memory.blocks, 0);
}
