#include <criterion/criterion.h>

#include "api/name_range.h"

static const char *after(const char *first, uint64_t steps)
{
	static char next[TERN_NAME_RANGE_MAX];

	return tern_name_range_nth_node(first, steps, next) ? next : "none";
}

Test(name_range, addresses_carry)
{
	cr_assert_str_eq(after("10.0.0.255", 258), "10.0.2.1");
	cr_assert_str_eq(after("fd00::ffff", 1), "fd00::1:0");
	cr_assert_str_eq(after("255.255.255.255", 1), "none");
}

Test(name_range, names_keep_the_width_of_their_number)
{
	cr_assert_str_eq(after("rack2-node008", 3), "rack2-node011");
	cr_assert_str_eq(after("host9", 1), "host10");
	cr_assert_str_eq(after("host", 1), "none");
	cr_assert_str_eq(after("host18446744073709551615", 1), "none");
	cr_assert_str_eq(after(NULL, 1), "none");
}
