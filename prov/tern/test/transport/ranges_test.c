#include "transport/ranges.h"

#include <criterion/criterion.h>

#include "sim/memory.h"
#include "sim/world.h"

#define BASE UINT32_C(0xffffff80)
#define SPAN 300

static struct tern_ranges set;

static void add(uint32_t offset)
{
	cr_assert(tern_ranges_reserve(&set, BASE + offset));
	tern_ranges_add(&set, BASE + offset);
}

static void clear(void)
{
	tern_ranges_clear(&set);
}

TestSuite(ranges, .fini = clear);

Test(ranges, they_agree_with_a_bitmap_across_the_wrap)
{
	bool present[SPAN + 1] = { false };

	for (int round = 0; round < 2000; round++) {
		uint32_t offset = sim_below(SPAN), runs = 0;

		if (present[offset])
			continue;
		present[offset] = true;
		add(offset);
		for (uint32_t i = 0; i < SPAN; i++) {
			cr_assert_eq(tern_ranges_find(set.items, set.count, BASE + i), present[i]);
			runs += present[i] && !present[i + 1];
		}
		cr_assert_eq(set.count, runs);
	}
}

Test(ranges, advancing_stops_at_a_gap_or_at_the_limit)
{
	for (uint32_t offset = 1; offset < 200; offset++)
		add(offset);
	add(201);
	cr_assert_eq(tern_ranges_advance(&set, BASE, BASE + SPAN), BASE);
	cr_assert_eq(tern_ranges_advance(&set, BASE + 1, BASE + 150), BASE + 150);
	cr_assert_eq(tern_ranges_advance(&set, BASE + 150, BASE + SPAN), BASE + 200);
	cr_assert_eq(set.count, 1);
}

Test(ranges, a_full_set_takes_only_what_makes_no_new_gap)
{
	for (uint32_t i = 0; i < TERN_RANGES_MAX; i++)
		add(4 * i);
	cr_assert_not(tern_ranges_reserve(&set, BASE + 2));
	add(1);
	add(3);
	add(2);
	add(4 * TERN_RANGES_MAX);
}

Test(ranges, only_the_first_few_need_no_memory)
{
	sim_memory.failure_share = 1;
	for (uint32_t i = 1; i <= TERN_COUNT_OF(set.few); i++)
		add(2 * i);
	cr_assert_not(tern_ranges_reserve(&set, BASE));
	sim_memory.failure_share = 0;
}
