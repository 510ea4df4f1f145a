#include "transport/rtt.h"

#include <criterion/criterion.h>

static struct tern_rtt steady(uint64_t path_ns)
{
	struct tern_rtt rtt = { 0 };

	for (int i = 0; i < 100; i++)
		tern_rtt_update(&rtt, path_ns, 0);
	return rtt;
}

Test(rtt, a_steady_path_is_probed_after_about_two_round_trips)
{
	struct tern_rtt rtt = steady(TERN_MS);
	uint64_t wait_ns = tern_rtt_probe_ns(&rtt, 0);

	cr_assert_eq(rtt.min_ns, TERN_MS);
	cr_assert(wait_ns >= 2 * TERN_MS && wait_ns < 2100 * TERN_US);
}

Test(rtt, probes_back_off_up_to_half_a_second)
{
	struct tern_rtt rtt = steady(10 * TERN_US);

	cr_assert_eq(tern_rtt_probe_ns(&rtt, 5), 2 * tern_rtt_probe_ns(&rtt, 4));
	cr_assert_eq(tern_rtt_probe_ns(&rtt, UINT32_MAX), 500 * TERN_MS);
}

Test(rtt, one_descheduled_peer_barely_moves_it)
{
	struct tern_rtt rtt = steady(20 * TERN_US);
	uint64_t before_ns = tern_rtt_probe_ns(&rtt, 0);

	tern_rtt_update(&rtt, 20 * TERN_US, 50 * TERN_MS);
	cr_assert_lt(tern_rtt_probe_ns(&rtt, 0), 2 * before_ns);
}

Test(rtt, a_round_trip_of_hours_does_not_overflow)
{
	struct tern_rtt rtt = steady(10000 * TERN_SECOND);

	cr_assert_eq(rtt.mean_ns, UINT32_MAX);
	cr_assert_eq(tern_rtt_probe_ns(&rtt, 30), 500 * TERN_MS);
}

Test(rtt, a_quick_handshake_bounds_the_least_round_trip)
{
	struct tern_rtt quick = { 0 }, slow = { 0 };

	tern_rtt_note_handshake(&quick, 30 * TERN_US);
	tern_rtt_note_handshake(&slow, TERN_SECOND);
	cr_assert_eq(slow.min_ns, 0);
	tern_rtt_update(&quick, TERN_MS, 0);
	cr_assert(quick.min_ns == 30 * TERN_US && quick.mean_ns >= TERN_MS);
}
