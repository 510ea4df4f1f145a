#include <criterion/criterion.h>

#include "util/parse.h"

struct example {
	const char *text;
	uint64_t value;
};

Test(parse, sizes_take_units_in_any_case)
{
	static const struct example good[] = {
		{ "0", 0 },	  { " 4096 ", 4096 }, { "64m", 64 << 20 }, { "64 MiB", 64 << 20 },
		{ "1.5K", 1536 }, { ".5kb", 512 },    { "1G\n", 1 << 30 }, { "7B", 7 },
	};
	static const char *const bad[] = { "",
					   "M",
					   ".",
					   "-1",
					   "4X",
					   "4 M B",
					   "1,5K",
					   "2G",
					   "1e3",
					   "18446744073709551616",
					   "17179869184G" };
	uint64_t bytes;

	for (size_t i = 0; i < TERN_COUNT_OF(good); i++)
		cr_assert(tern_parse_size(good[i].text, 1 << 30, &bytes) && bytes == good[i].value,
			  "%s", good[i].text);
	for (size_t i = 0; i < TERN_COUNT_OF(bad); i++)
		cr_assert_not(tern_parse_size(bad[i], 1 << 30, &bytes), "%s", bad[i]);
	cr_assert_eq(bytes, 7, "a refusal wrote its result");
}

Test(parse, durations_are_milliseconds_unless_they_say_otherwise)
{
	static const struct example good[] = {
		{ "0", 0 },
		{ "250", 250 * TERN_MS },
		{ "2s", 2 * TERN_SECOND },
		{ "0.1 SEC", 100 * TERN_MS },
		{ "10min", 600 * TERN_SECOND },
		{ "1H", 3600 * TERN_SECOND },
		{ "30us", 30 * TERN_US },
		{ "0.00000000001", 1 },
	};
	uint64_t ns;

	for (size_t i = 0; i < TERN_COUNT_OF(good); i++)
		cr_assert(tern_parse_duration(good[i].text, &ns) && ns == good[i].value, "%s",
			  good[i].text);
	cr_assert_not(tern_parse_duration("soon", &ns));
	cr_assert_not(tern_parse_duration("-1", &ns));
	cr_assert_not(tern_parse_duration("1000000h", &ns));
}

Test(parse, integers_are_decimal_or_hexadecimal)
{
	uint64_t value;

	cr_assert(tern_parse_uint("010", 63, &value) && value == 10);
	cr_assert(tern_parse_uint(" 0XfFfF", UINT16_MAX, &value) && value == UINT16_MAX);
	cr_assert(tern_parse_uint("18446744073709551615", UINT64_MAX, &value) &&
		  value == UINT64_MAX);
	cr_assert_not(tern_parse_uint("64", 63, &value));
	cr_assert_not(tern_parse_uint("0x", 63, &value));
	cr_assert_not(tern_parse_uint("1 2", 63, &value));
	cr_assert_not(tern_parse_uint("1f", 63, &value));
}

Test(parse, booleans)
{
	bool value;

	cr_assert(tern_parse_bool(" ON ", &value) && value);
	cr_assert(tern_parse_bool("No", &value) && !value);
	cr_assert(tern_parse_bool("1", &value) && value);
	cr_assert_not(tern_parse_bool("o", &value));
	cr_assert_not(tern_parse_bool("offf", &value));
}

Test(parse, port_ranges)
{
	static const char *const bad[] = { "", "-", "5-", "-5", "0-5", "6-5", "1-65536", "1-2-3" };
	uint16_t min, max;

	cr_assert(tern_parse_port_range("5000 - 5010", &min, &max) && min == 5000 && max == 5010);
	cr_assert(tern_parse_port_range("65535", &min, &max) && min == 65535 && max == 65535);
	for (size_t i = 0; i < TERN_COUNT_OF(bad); i++)
		cr_assert_not(tern_parse_port_range(bad[i], &min, &max), "%s", bad[i]);
}

Test(parse, faults)
{
	static const char *const bad[] = { "drop",    "drop=",	       "drop=5",   "drop=101%",
					   "loss=1%", "dup=9%,seed=x", "drop=1%%", ",drop=1%" };
	double drop = 0, dup = 0, reorder = 0.5;
	uint64_t seed = 0;

	cr_assert(
		tern_parse_faults(" Drop = 1 %, dup=0.001,SEED=7,", &drop, &dup, &reorder, &seed));
	for (size_t i = 0; i < TERN_COUNT_OF(bad); i++)
		cr_assert_not(tern_parse_faults(bad[i], &drop, &dup, &reorder, &seed), "%s",
			      bad[i]);
	cr_assert_float_eq(drop, 0.01, 1e-12);
	cr_assert_float_eq(dup, 0.001, 1e-12);
	cr_assert_float_eq(reorder, 0.5, 0);
	cr_assert_eq(seed, 7);
}

Test(parse, what_editors_add_is_no_part_of_a_key)
{
	static const char *const files[] = { " a key", " a key\n", " a key\r\n\r\n",
					     "\xef\xbb\xbf a key\n" };

	for (size_t i = 0; i < TERN_COUNT_OF(files); i++) {
		size_t len = strlen(files[i]);
		const uint8_t *key = tern_parse_key((const uint8_t *)files[i], &len);

		cr_assert(len == 6 && !memcmp(key, " a key", len), "file %zu", i);
	}
}

Test(parse, blanks_at_the_end_of_a_key_file_are_no_part_of_the_key)
{
	static const uint8_t padded[] = "key \t\n   \n", blank[] = " \n";
	size_t len = sizeof(padded) - 1;

	cr_assert(tern_parse_key(padded, &len) == padded && len == strlen("key"));
	len = sizeof(blank) - 1;
	tern_parse_key(blank, &len);
	cr_assert_eq(len, 0);
}
