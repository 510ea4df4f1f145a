/* The congestion window by itself, fed one signal per round trip. */
#include <criterion/criterion.h>

#include "transport/congestion.h"

#define PATH_NS (50 * TERN_US)

static struct tern_congestion cc;
static struct tern_rtt rtt;
static uint64_t now_ns, stamp;

static void run_rounds(int count, uint64_t queue_ns, bool marked, bool window_full)
{
	for (int i = 0; i < count; i++) {
		uint32_t pkts = 1 + (uint32_t)cc.window;

		now_ns += PATH_NS + queue_ns;
		stamp += pkts;

		struct tern_ack_signal signal = { .now_ns = now_ns,
						  .echo_stamp = stamp,
						  .last_stamp = stamp,
						  .queue_ns = queue_ns,
						  .peer_stamp = now_ns >> 6,
						  .acked_pkts = pkts,
						  .marked_pkts = marked ? pkts : 0 };

		cc.round.window_full = window_full;
		tern_congestion_on_ack(&cc, &rtt, &signal);
	}
}

static void lose(int count)
{
	stamp += count;
	for (int i = 0; i < count; i++)
		tern_congestion_on_loss(&cc, stamp - i, stamp, now_ns);
}

static void open_window(void)
{
	now_ns = 100 * TERN_MS; /* past the trial that starts an epoch */
	tern_rtt_update(&rtt, PATH_NS, 0);
	tern_congestion_init(&cc, 0, now_ns);
	run_rounds(4, 0, false, true);
}

TestSuite(window, .init = open_window);

Test(window, it_doubles_at_first_but_only_while_it_is_used)
{
	float grown = cc.window;

	cr_assert_geq(grown, 16 * TERN_WINDOW_FIRST_PKTS);
	run_rounds(10, 0, false, false);
	cr_assert_eq(cc.window, grown);
}

Test(window, delay_and_ecn_each_shrink_it)
{
	float before = cc.window;

	run_rounds(3, 0, true, true);
	cr_assert_lt(cc.window, before / 2);
	before = cc.window;
	run_rounds(4, 500 * TERN_US, false, true);
	cr_assert(cc.window < before / 2 && cc.window > before / 4);
}

Test(window, a_delayed_flow_drains_for_one_round)
{
	float before = cc.window;

	run_rounds(1, 160 * TERN_US, false, true);
	cr_assert_eq(cc.window, 1);
	run_rounds(1, 0, false, true);
	cr_assert_gt(cc.window, before / 2);
}

Test(window, below_one_packet_it_is_paced)
{
	cr_assert_eq(tern_congestion_gap_ns(&cc), 0);
	run_rounds(30, 0, true, true);
	cr_assert(cc.window > 0 && cc.window < 1);
	cr_assert_gt(tern_congestion_gap_ns(&cc), PATH_NS);
}

Test(window, sparse_loss_leaves_it_and_sustained_loss_cuts_it)
{
	float before = cc.window;

	lose(2);
	cr_assert_eq(cc.window, before);
	lose(60);
	cr_assert(cc.window < before && cc.window > before / 3, "once a round trip");
}

Test(window, a_cut_for_losses_that_were_none_is_undone)
{
	float before = cc.window;

	lose(60);
	tern_congestion_on_spurious(&cc, 60);
	cr_assert_eq(cc.window, before);
}

Test(window, it_recovers_when_the_route_has_grown_longer)
{
	run_rounds(200, 5 * TERN_MS, false, true);
	cr_assert_gt(cc.window, TERN_WINDOW_FIRST_PKTS);
}
