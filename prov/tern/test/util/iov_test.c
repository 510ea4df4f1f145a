#include "util/iov.h"

#include <criterion/criterion.h>

static char memory[] = "abc--de-fghij";
static const struct iovec iov[] = {
	{ memory, 3 }, { NULL, 0 }, { memory + 5, 2 }, { memory + 8, 5 }
};

Test(iov, every_range_reads_as_if_the_segments_were_one)
{
	for (size_t offset = 0; offset <= 12; offset++) {
		for (size_t len = 0; len <= 12; len++) {
			char got[16] = "", expected[16] = "";

			strncat(expected, &"abcdefghij\0\0"[offset], len);
			tern_iov_read(got, iov, 4, offset, len);
			cr_assert_str_eq(got, expected);
		}
	}
}

Test(iov, streaming_copies_just_what_reading_does)
{
	_Alignas(TERN_CACHE_LINE) uint8_t got[512], expected[512], from[300];
	const struct iovec segments[] = { { from + 20, 280 }, { from, 20 } };
	size_t differences = 0;

	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = i % 251 + 1;
	for (size_t misalignment = 0; misalignment < TERN_CACHE_LINE; misalignment++) {
		for (size_t len = 0; len <= sizeof(from); len++) {
			memset(got, 0, sizeof(got));
			memset(expected, 0, sizeof(expected));
			tern_iov_stream(got + misalignment, segments, 2, 3, len);
			tern_iov_read(expected + misalignment, segments, 2, 3, len);
			differences += memcmp(got, expected, sizeof(got)) != 0;
		}
	}
	cr_assert_eq(differences, 0);
}

Test(iov, writing_skips_the_gaps_and_stops_at_the_end)
{
	tern_iov_write(iov, 4, 2, "0123456789", 10);
	cr_assert_str_eq(memory, "ab0--12-34567");
	tern_iov_write(iov, 4, 0, "XY", 2);
	cr_assert_str_eq(memory, "XY0--12-34567");
}

Test(iov, a_slice_leaves_out_empty_segments)
{
	const struct iovec expected[] = { { memory + 2, 1 }, { memory + 5, 2 }, { memory + 8, 1 } };
	struct iovec slice[4];

	cr_assert_eq(tern_iov_slice(slice, iov, 4, 2, 4), 3);
	cr_assert_arr_eq(slice, expected, sizeof(expected));
	cr_assert_eq(tern_iov_slice(slice, iov, 4, 10, 4), 0);
}

Test(iov, a_length_that_overflows_is_the_largest)
{
	const struct iovec huge[] = { { NULL, SIZE_MAX }, { NULL, 2 } };

	cr_assert_eq(tern_iov_len(iov, 4), 10);
	cr_assert_eq(tern_iov_len(huge, 2), UINT64_MAX);
}
