#include <criterion/criterion.h>

#include "api/addr_table.h"

static struct tern_addr_table table;

static void init(void)
{
	tern_addr_table_init(&table, TERN_ADDR_MAX, 1);
}

static void fini(void)
{
	tern_addr_table_fini(&table);
}

TestSuite(addr_table, .init = init, .fini = fini);

static struct tern_addr numbered(uint32_t number)
{
	struct tern_addr addr = { 0 };

	memcpy(addr.bytes + TERN_ADDR_MAX - sizeof(number), &number, sizeof(number));
	return addr;
}

static fi_addr_t insert(uint32_t number)
{
	struct tern_addr addr = numbered(number);

	return tern_addr_table_insert(&table, &addr);
}

static fi_addr_t reverse(uint32_t number)
{
	struct tern_addr addr = numbered(number);

	return table.directory.reverse(&table.directory, &addr);
}

Test(addr_table, an_address_costs_at_most_64_bytes_as_it_grows)
{
	const uint32_t total = 200000;
	size_t wrong = 0;

	for (uint32_t i = 0; i < total; i++) {
		size_t bytes;

		wrong += insert(i) != i;
		bytes = (size_t)table.capacity * table.stride + table.capacity / 8 +
			table.bucket_count * sizeof(*table.buckets);
		/* The first allocation has room for eight. */
		wrong += bytes > 64 * (table.count + 8);
	}
	for (uint32_t i = 0; i < total; i++)
		wrong += reverse(i) != i;
	cr_assert_eq(wrong, 0);
	cr_assert_eq(reverse(total), FI_ADDR_NOTAVAIL);
}

Test(addr_table, the_lowest_free_index_comes_next)
{
	for (uint32_t i = 0; i < 300; i++)
		insert(i);
	cr_assert(tern_addr_table_remove(&table, 299) && tern_addr_table_remove(&table, 3) &&
		  tern_addr_table_remove(&table, 130));
	cr_assert_not(tern_addr_table_remove(&table, 3));
	cr_assert_not(tern_addr_table_remove(&table, (UINT64_C(1) << 32) + 4));
	cr_assert_eq(insert(1000), 3);
	cr_assert_eq(insert(1001), 130);
	cr_assert_eq(insert(1002), 299);
	cr_assert_eq(insert(1003), 300);
	cr_assert_eq(reverse(130), FI_ADDR_NOTAVAIL);
	cr_assert_eq(reverse(1001), 130);
}

Test(addr_table, a_duplicate_is_found_after_the_first_copy_is_removed)
{
	struct tern_addr found, expected = numbered(7);

	cr_assert_eq(insert(7), 0);
	cr_assert_eq(insert(7), 1);
	cr_assert_eq(reverse(7), 0);
	cr_assert(tern_addr_table_remove(&table, 0));
	cr_assert_eq(reverse(7), 1);
	cr_assert_not(table.directory.lookup(&table.directory, 0, &found));
	cr_assert(table.directory.lookup(&table.directory, 1, &found));
	cr_assert_arr_eq(found.bytes, expected.bytes, TERN_ADDR_MAX);
}

Test(addr_table, the_generation_changes_and_skips_zero)
{
	table.changes = UINT32_MAX;
	insert(1);
	cr_assert_eq(tern_directory_generation(&table.directory), 1);
	tern_addr_table_remove(&table, 0);
	cr_assert_eq(tern_directory_generation(&table.directory), 3);
}
