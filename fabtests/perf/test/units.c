/* The parts of tern-perf whose mistakes a run would not show: percentiles, and the data check. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "tool/histogram.h"
#include "tool/pattern.h"

Test(histogram, percentiles_are_within_half_a_percent_at_every_scale)
{
	for (uint64_t unit = 1; unit < UINT64_C(1) << 53; unit *= 7) {
		static struct histogram histogram;

		histogram = (struct histogram){ 0 };
		for (uint64_t i = 1; i <= 1000; i++)
			histogram_add(&histogram, i * unit);
		for (unsigned per_mille = 1; per_mille <= 1000; per_mille++) {
			double exact = (double)(per_mille * unit);

			cr_assert_float_eq((double)histogram_percentile(&histogram, per_mille),
					   exact, exact / 200);
		}
	}
}

Test(histogram, the_last_percentile_is_the_exact_maximum)
{
	static struct histogram histogram;

	histogram_add(&histogram, 5);
	histogram_add(&histogram, UINT64_MAX);
	cr_assert_eq(histogram_percentile(&histogram, 500), 5);
	cr_assert_eq(histogram_percentile(&histogram, 1000), UINT64_MAX);
}

static void verify_with_damage_at(size_t offset)
{
	char buffer[21];

	pattern_fill(buffer, sizeof(buffer), 3);
	buffer[offset] ^= 1;
	pattern_verify(buffer, sizeof(buffer), 3);
}

Test(pattern, a_wrong_byte_in_a_word_fails, .exit_code = 1, .init = cr_redirect_stderr)
{
	verify_with_damage_at(15);
}

Test(pattern, a_wrong_last_byte_fails, .exit_code = 1, .init = cr_redirect_stderr)
{
	verify_with_damage_at(20);
}

Test(pattern, the_next_message_fails_even_at_one_byte, .exit_code = 1, .init = cr_redirect_stderr)
{
	char byte;

	pattern_fill(&byte, 1, 4);
	pattern_verify(&byte, 1, 3);
}
