#include "util/bytes.h"

#include <criterion/criterion.h>

Test(bytes, integers_are_little_endian_at_any_width_and_alignment)
{
	const uint8_t expected[] = { 0x11, 6, 5, 4, 3, 2, 1, 0xcd, 0xab, 0xee };
	uint8_t bytes[sizeof(expected)] = { [9] = 0xee }, *out = bytes;
	const uint8_t *in = expected;

	tern_put(&out, 0x11, 1);
	tern_put(&out, 0xffff010203040506, 6);
	tern_put(&out, 0xabcd, 2);
	cr_assert_eq(out, bytes + 9);
	cr_assert_arr_eq(bytes, expected, sizeof(expected));

	cr_assert_eq(tern_get(&in, 1), 0x11);
	cr_assert_eq(tern_get(&in, 8), 0xabcd010203040506);
	cr_assert_eq(in, expected + 9);
}
