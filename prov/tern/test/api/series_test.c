#include <criterion/criterion.h>

#include "api/series.h"

static const char *after(const char *first, uint64_t steps)
{
	static char next[TERN_SERIES_MAX];

	return tern_series_node(first, steps, next) ? next : "none";
}

Test(series, addresses_carry)
{
	cr_assert_str_eq(after("10.0.0.255", 258), "10.0.2.1");
	cr_assert_str_eq(after("fd00::ffff", 1), "fd00::1:0");
	cr_assert_str_eq(after("255.255.255.255", 1), "none");
}

Test(series, names_keep_the_width_of_their_number)
{
	cr_assert_str_eq(after("rack2-node008", 3), "rack2-node011");
	cr_assert_str_eq(after("host9", 1), "host10");
	cr_assert_str_eq(after("host", 1), "none");
	cr_assert_str_eq(after("host18446744073709551615", 1), "none");
	cr_assert_str_eq(after(NULL, 1), "none");
}
