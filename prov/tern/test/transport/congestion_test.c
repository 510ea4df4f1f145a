/* How the window uses a path, and shares it. */
#include <criterion/criterion.h>

#include "sim/script.h"

#define SENDERS 32
#define SHARE_BYTES (2 * SIM_MIB)
#define GIGABIT UINT64_C(1000000000)

TestSuite(congestion, .timeout = 300);

static double bits_per_second(size_t bytes, uint64_t duration_ns)
{
	return 8e9 * (double)bytes / (double)duration_ns;
}

/* Every sender sends its share to host 0. Returns how long that took. */
static uint64_t run_incast(double least_fairness)
{
	struct sim_op *sends[SENDERS];
	uint64_t resent = 0, sent = 0;
	double sum = 0, squares = 0;

	for (uint32_t i = 0; i < SENDERS; i++) {
		sim_expect(0, SHARE_BYTES);
		sends[i] = sim_offer(1 + i, 0, SHARE_BYTES);
	}
	sim_run_for_bytes(SENDERS * SHARE_BYTES / 2);
	for (uint32_t i = 0; i < SENDERS; i++) {
		double bytes = (double)sim_peer_stats(0, 1 + i).traffic.rx_bytes;

		cr_assert_gt(bytes, SHARE_BYTES / 8.0, "sender %u starves with %.0f", 1 + i, bytes);
		sum += bytes;
		squares += bytes * bytes;
	}
	cr_assert_gt(sum * sum / (SENDERS * squares), least_fairness, "Jain's index is %f",
		     sum * sum / (SENDERS * squares));
	for (uint32_t i = 0; i < SENDERS; i++) {
		cr_assert_eq(sim_await(sends[i]), 0);
		resent += sim_transport_stats(1 + i).traffic.resent_pkts;
		sent += sim_transport_stats(1 + i).traffic.tx_pkts;
	}
	cr_assert_lt(resent, sent / 20, "%" PRIu64 " of %" PRIu64 " were resent", resent, sent);
	return sim_now_ns;
}

static void check_narrow_incast(uint32_t mark_bytes, double least_fairness)
{
	sim_open_running(1 + SENDERS);
	sim_host(0)->bottleneck = (struct sim_bottleneck){ GIGABIT, 128 * SIM_KIB, mark_bytes, 0 };

	double rate = bits_per_second(SENDERS * SHARE_BYTES, run_incast(least_fairness));

	cr_assert_gt(rate, 0.85 * GIGABIT, "%.0f bit/s", rate);
	cr_assert_eq(sim_transport_stats(1).congestion_marks > 0, mark_bytes > 0);
	sim_close();
}

Test(congestion, incast_through_a_narrow_link_neither_collapses_nor_starves)
{
	check_narrow_incast(0, 0.9);
}

Test(congestion, incast_heeds_ecn)
{
	/* Marks keep the queue too short for delay to even the flows out. */
	check_narrow_incast(32 * SIM_KIB, 0.7);
}

Test(congestion, incast_into_a_stock_socket_buffer_neither_collapses_nor_starves)
{
	struct sim_process_config slow = sim_process_defaults();

	/* It reads 16 datagrams every 50 us or so, which is about 3.7 Gbit/s. */
	slow.link.coalesces = false;
	slow.latency_ns = 100 * TERN_US;
	sim_open(1, 1 + SENDERS);
	sim_host(0)->rx_capacity_bytes = 208 * SIM_KIB * 1472 / 2304;
	for (uint32_t i = 0; i <= SENDERS; i++)
		sim_start(i, i ? NULL : &slow);

	double rate = bits_per_second(SENDERS * SHARE_BYTES, run_incast(0.9));

	cr_assert_gt(rate, 2.5 * GIGABIT, "%.0f bit/s", rate);
	sim_close();
}

Test(congestion, latecomers_to_a_standing_queue_do_not_starve_earlier_flows)
{
	const uint32_t senders = 4;
	uint64_t before[4];

	sim_open_running(1 + senders);
	sim_host(0)->bottleneck = (struct sim_bottleneck){ GIGABIT, 128 * SIM_KIB, 0, 0 };
	for (uint32_t i = 0; i < senders; i++) {
		sim_expect(0, 8 * SIM_MIB);
		sim_offer(1 + i, 0, 8 * SIM_MIB);
		sim_run_for(5 * TERN_MS);
	}
	for (uint32_t i = 0; i < senders; i++)
		before[i] = sim_peer_stats(0, 1 + i).traffic.rx_bytes;
	sim_run_for_bytes(senders * SIM_MIB);
	for (uint32_t i = 0; i < senders; i++)
		cr_assert_gt(sim_peer_stats(0, 1 + i).traffic.rx_bytes - before[i], SIM_MIB / 4,
			     "sender %u starves", 1 + i);
	sim_close();
}

Test(congestion, the_window_grows_to_fill_a_long_path)
{
	sim_open_running(2);
	sim_network.delay_ns = 10 * TERN_MS;
	sim_host(1)->bottleneck = (struct sim_bottleneck){ GIGABIT, SIM_MIB, 0, 0 };
	sim_move(0, 1, 16 * SIM_MIB, 1);

	/* Less the two round trips in which a large message is offered and confirmed. */
	uint64_t duration_ns = sim_move(0, 1, 8 * SIM_MIB, 4) - 4 * sim_network.delay_ns;
	double rate = bits_per_second(32 * SIM_MIB, duration_ns);

	cr_assert_gt(rate, 0.8 * GIGABIT, "%.0f bit/s", rate);
	sim_close();
}

Test(congestion, a_slow_reader_whose_link_hides_waits_is_not_taken_for_congestion)
{
	struct sim_process_config slow = sim_process_defaults();

	slow.link.hides_wait = true;
	sim_open(1, 2);
	sim_start(0, NULL);
	sim_start(1, &slow);
	sim_move(0, 1, SIM_MIB, 1);
	sim_at(1)->config.latency_ns = 4 * TERN_MS;
	sim_move(0, 1, 8, 1);
	for (int i = 0; i < 10; i++)
		sim_move(0, 1, 100 * SIM_KIB, 1);
	cr_assert_geq(sim_peer_stats(0, 1).window_pkts, 64);
	sim_close();
}

Test(congestion, sparse_loss_barely_slows_a_flow)
{
	sim_open_running(2);
	sim_host(1)->bottleneck = (struct sim_bottleneck){ 10 * GIGABIT, SIM_MIB, 0, 0 };
	sim_move(0, 1, SIM_MIB, 4);

	uint64_t clean_ns = sim_move(0, 1, SIM_MIB, 16);

	sim_network.loss = 0.01;
	cr_assert_lt(sim_move(0, 1, SIM_MIB, 16), clean_ns * 5 / 4);
	sim_close();
}

Test(congestion, a_small_message_overtakes_bulk)
{
	struct sim_op *send, *receive;

	sim_open_running(2);
	sim_host(1)->bottleneck = (struct sim_bottleneck){ GIGABIT, 256 * SIM_KIB, 0, 0 };
	sim_move_partly(0, 1, &send, &receive);
	cr_assert_lt(sim_move(0, 1, 8, 1), 3 * TERN_MS);
	cr_assert_eq(receive->outcome, SIM_PENDING);
	sim_close();
}
