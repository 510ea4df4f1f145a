/* Delivery over a network that loses, repeats, reorders and delays. */
#include <criterion/criterion.h>

#include "sim/script.h"

TestSuite(loss, .timeout = 300);

static uint64_t victim;

static bool drop_the_victim(struct sim_datagram *datagram)
{
	return sim_network.sent != victim;
}

static double resent_share(uint32_t at)
{
	struct tern_traffic traffic = sim_transport_stats(at).traffic;

	return (double)traffic.resent_pkts / (double)traffic.tx_pkts;
}

Test(loss, everything_arrives_over_the_worst_network)
{
	sim_open_running(2);
	sim_network.loss = 0.3;
	sim_network.duplication = sim_network.reordering = 0.1;
	sim_network.delay_ns = sim_network.reorder_ns = 100 * TERN_MS;
	sim_move(0, 1, 8, 500);
	sim_move(1, 0, 100 * SIM_KIB, 3);
	cr_assert_eq(sim_ledger_count(SIM_SUCCEEDED), 2 * 503);
	sim_close();
}

Test(loss, any_one_datagram_may_be_lost_from_the_handshake_to_the_goodbye)
{
	for (victim = 1;; victim++) {
		sim_open_running(2);
		sim_network.tap = drop_the_victim;
		sim_move(0, 1, 8, 1);
		sim_move(1, 0, 70 * SIM_KIB, 1);
		sim_process_close(sim_at(0));
		sim_wait_for_closes();
		cr_assert_eq(sim_at(1)->deaths, 0, "without datagram %" PRIu64, victim);

		bool last = sim_network.sent < victim;

		sim_close();
		if (last)
			break;
	}
	cr_assert_gt(victim, 50);
}

Test(loss, a_run_of_packets_is_repaired_without_new_memory)
{
	struct sim_op *send, *receive;
	uint64_t resent;

	sim_open_running(2);
	sim_network.tap = drop_the_victim;
	/* This opens the window, and makes the receiver allocate its record of gaps. */
	victim = 100;
	sim_move(0, 1, SIM_MIB, 1);
	resent = sim_transport_stats(0).traffic.resent_pkts;

	victim = sim_network.sent + 10;
	receive = sim_expect(1, 40 * SIM_KIB);
	send = sim_offer(0, 1, 40 * SIM_KIB);
	sim_run_for(sim_network.delay_ns * 3 / 2);
	sim_memory.failure_share = 1;
	cr_assert(!sim_await(receive) && !sim_await(send));
	cr_assert_eq(sim_transport_stats(0).traffic.resent_pkts, resent + 1);
	sim_memory.failure_share = 0;
	sim_close();
}

Test(loss, there_is_no_resend_storm)
{
	static const double shares[] = { 0.01, 0.1, 0.3 };

	for (size_t i = 0; i < TERN_COUNT_OF(shares); i++) {
		sim_open_running(2);
		sim_network.loss = shares[i];
		sim_move(0, 1, 256 * SIM_KIB, 16);
		cr_assert_lt(resent_share(0), 1.5 * shares[i] + 0.01, "%f at loss %f",
			     resent_share(0), shares[i]);
		sim_close();
	}
}

Test(loss, steady_reordering_is_not_taken_for_loss)
{
	sim_open_running(2);
	sim_network.delay_ns = 100 * TERN_US;
	sim_host(1)->bottleneck = (struct sim_bottleneck){ 10000000000, SIM_MIB, 0, 0 };
	sim_network.reordering = 0.05;
	sim_network.reorder_ns = 100 * TERN_US;
	sim_move(0, 1, SIM_MIB, 16);
	cr_assert_lt(resent_share(0), 0.02, "%f", resent_share(0));
	sim_close();
}

Test(loss, a_lost_last_packet_is_resent_within_ten_round_trips)
{
	sim_open_running(2);
	sim_network.delay_ns = 50 * TERN_US;
	for (int i = 0; i < 20; i++)
		sim_move(0, 1, 8, 1);
	sim_network.tap = drop_the_victim;
	victim = sim_network.sent + 1;
	cr_assert_lt(sim_move(0, 1, 8, 1), 10 * 2 * sim_network.delay_ns);
	cr_assert_eq(sim_transport_stats(0).traffic.resent_pkts, 1);
	sim_close();
}

Test(loss, a_descheduled_peer_costs_few_resends)
{
	struct sim_op *send, *receive;

	sim_open_running(2);
	sim_move_partly(0, 1, &send, &receive);
	sim_process_pause(sim_at(1), 20 * TERN_MS);
	cr_assert_eq(sim_await(send), 0);
	cr_assert_lt(sim_transport_stats(0).traffic.resent_pkts, 40);
	sim_close();
}

Test(loss, probes_do_not_bury_a_slow_reader)
{
	struct sim_process_config slow = sim_process_defaults();

	slow.link = (struct sim_link_traits){ .tx_batch = 1, .rx_batch = 1 };
	slow.latency_ns = 5 * TERN_MS;
	sim_open(1, 9);
	sim_network.delay_ns = TERN_US;
	sim_host(0)->rx_capacity_bytes = 32 * SIM_KIB;
	for (uint32_t i = 0; i < 9; i++)
		sim_start(i, i ? NULL : &slow);
	for (uint32_t i = 1; i < 9; i++) {
		sim_expect(0, 100 * SIM_KIB);
		sim_offer(i, 0, 100 * SIM_KIB);
	}
	/* It reads 400 datagrams a second, and needs 600. */
	sim_run_for(15 * TERN_SECOND);
	cr_assert_eq(sim_ledger_count(SIM_SUCCEEDED), 16);
	sim_close();
}

Test(loss, traffic_resumes_within_a_second_of_a_partition_healing)
{
	struct sim_op *send, *receive;

	sim_open_running(2);
	sim_move_partly(0, 1, &send, &receive);
	sim_partition(sim_host(1), 55 * TERN_SECOND, true, true);
	sim_run_for(TERN_SECOND);

	uint64_t sent = sim_network.sent;

	sim_run_for(54 * TERN_SECOND);
	cr_assert_lt(sim_network.sent - sent, 54 * 10, "probes back off");
	sim_run_for(TERN_SECOND);
	cr_assert(send->outcome == SIM_SUCCEEDED && receive->outcome == SIM_SUCCEEDED);
	sim_close();
}

Test(loss, nothing_notices_when_counters_and_timestamps_wrap)
{
	/* The default clock wraps after a millisecond, and the counters almost at once. */
	sim_open_running(2);
	while (sim_now_ns < 3 * TERN_MS) {
		sim_move(0, 1, 1000, 100);
		sim_move(0, 1, 100 * SIM_KIB, 2);
		cr_assert_lt(sim_peer_stats(0, 1).rtt_ns, 200 * TERN_US);
	}
	cr_assert_eq(sim_transport_stats(0).traffic.resent_pkts, 0);
	sim_close();
}

Test(loss, a_link_that_is_often_full_loses_nothing)
{
	struct sim_process_config config = sim_process_defaults();

	config.link.refusal = 0.5;
	config.link.refusal_ns = 20 * TERN_US;
	sim_open(1, 2);
	sim_start_all(&config);
	sim_move(0, 1, 8, 1000);
	sim_move(0, 1, SIM_MIB, 4);
	cr_assert_lt(resent_share(0), 0.02);
	sim_close();
}

Test(loss, an_echo_from_before_the_stamps_wrapped_is_no_round_trip)
{
	const uint64_t wrap_ns = UINT64_C(64) << 32;
	uint64_t least_ns;

	sim_open_running(2);
	sim_network.delay_ns = 5 * TERN_MS;
	sim_move(1, 0, 8, 1);
	least_ns = sim_peer_stats(1, 0).min_rtt_ns;
	/* Only 0 sends, often enough that it stays active, and keeps its echo. */
	while (sim_now_ns < wrap_ns + TERN_SECOND)
		sim_move(0, 1, 8, 1);
	cr_assert_geq(sim_peer_stats(1, 0).min_rtt_ns, least_ns - TERN_MS);
	cr_assert_lt(sim_peer_stats(1, 0).rtt_ns, 2 * least_ns);
	sim_close();
}
