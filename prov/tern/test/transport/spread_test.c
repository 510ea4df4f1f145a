/* Using several routes or rails at once, and only where that helps. */
#include <criterion/criterion.h>

#include "sim/script.h"

#define MEGABIT UINT64_C(1000000)

TestSuite(spread, .timeout = 600);

static struct sim_route *route(uint32_t index)
{
	return &sim_host(1)->routes[index];
}

static void open_routes(uint32_t hosts, uint64_t hash_seed, bool rails, uint8_t count,
			uint64_t mbit)
{
	sim_open(hash_seed, hosts);
	sim_network.hash_seed = hash_seed;
	for (uint32_t host = 0; host < hosts; host++) {
		*(rails ? &sim_host(host)->rail_count : &sim_host(host)->route_count) = count;
		for (uint8_t i = 0; i < count; i++)
			sim_host(host)->routes[i].bottleneck =
				(struct sim_bottleneck){ mbit * MEGABIT, 1024 * SIM_KIB, 0, 0 };
	}
}

static void start_stream(const struct sim_process_config *config)
{
	sim_start_all(config);
	sim_job_start_stream(sim_at(0), sim_at(1), SIM_MIB, 8);
}

static double received_mbit(uint64_t settle_ns, uint64_t duration_ns)
{
	uint64_t bytes;

	sim_run_for(settle_ns);
	bytes = sim_peer_stats(1, 0).traffic.rx_bytes;
	sim_run_for(duration_ns);
	return (double)(sim_peer_stats(1, 0).traffic.rx_bytes - bytes) * 8000 / (double)duration_ns;
}

static double resent_share(void)
{
	struct tern_traffic traffic = sim_transport_stats(0).traffic;

	return (double)traffic.resent_pkts / (double)traffic.tx_pkts;
}

Test(spread, four_routes_are_found_and_filled)
{
	for (uint64_t seed = 1; seed <= 6; seed++) {
		double mbit;

		open_routes(2, seed, false, 4, 250);
		start_stream(NULL);
		mbit = received_mbit(TERN_SECOND, 200 * TERN_MS);
		cr_expect(mbit > 900 && resent_share() < 0.001,
			  "seed %" PRIu64 ": %.0f, %.4f resent", seed, mbit, resent_share());
		cr_expect_leq(sim_peer_stats(0, 1).paths, 5);
		sim_job_close();
	}
}

static void check_fast_and_unequal(bool rails, uint64_t settle_ns)
{
	double mbit;

	open_routes(2, 1, rails, 4, 25000);
	for (uint32_t i = 0; i < 4; i++)
		route(i)->delay_ns = 100 * TERN_US * i / 3;
	for (uint32_t host = 0; host < 2; host++)
		sim_host(host)->max_datagram = TERN_DATAGRAM_MAX;
	start_stream(NULL);
	mbit = received_mbit(settle_ns, 20 * TERN_MS);
	cr_log_info("%.0f Mbit/s", mbit);
	cr_expect(mbit > 85000 && resent_share() < 0.001, "%.0f, %.4f resent", mbit,
		  resent_share());
	sim_job_close();
}

Test(spread, four_fast_rails_of_unequal_delay_carry_85_percent)
{
	check_fast_and_unequal(true, 20 * TERN_MS);
}

Test(spread, so_do_four_routes)
{
	check_fast_and_unequal(false, 250 * TERN_MS);
}

Test(spread, one_port_is_kept_to_if_that_is_the_limit)
{
	struct sim_process_config config = sim_process_defaults();

	config.paths = 1;
	open_routes(2, 1, false, 4, 250);
	start_stream(&config);
	cr_assert_lt(received_mbit(300 * TERN_MS, 100 * TERN_MS), 255);
	sim_job_close();
}

Test(spread, rails_of_unequal_speed_and_mtu_add_up)
{
	open_routes(2, 1, true, 2, 1000);
	route(1)->bottleneck.bits_per_second = 200 * MEGABIT;
	route(1)->max_datagram = sim_host(0)->routes[1].max_datagram = 4096;
	route(1)->loss = 0.002;
	start_stream(NULL);
	cr_assert_gt(received_mbit(100 * TERN_MS, 200 * TERN_MS), 1120);
	sim_job_close();
}

Test(spread, a_far_slower_rail_that_nobody_chose_is_only_a_reserve)
{
	struct sim_process_config config = sim_process_defaults();
	uint64_t bytes;

	config.link.spare_slow_rails = true;
	open_routes(2, 1, true, 2, 1000);
	for (uint32_t host = 0; host < 2; host++) {
		sim_host(host)->routes[0].speed_mbps = 1000;
		sim_host(host)->routes[1].speed_mbps = 25000;
	}
	sim_start_all(&config);
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_SECOND);
	bytes = route(0)->carried_bytes;
	sim_move(0, 1, SIM_MIB, 4);
	cr_assert_lt(route(0)->carried_bytes - bytes, 4 * SIM_KIB);
	route(1)->dead_until_ns = TERN_NEVER;
	cr_assert_lt(sim_move(0, 1, SIM_MIB, 1), 50 * TERN_MS);
	sim_close();
}

Test(spread, a_lossy_route_is_left)
{
	uint32_t first = 0;

	open_routes(2, 1, false, 4, 0);
	sim_host(1)->bottleneck = (struct sim_bottleneck){ 2000 * MEGABIT, 1024 * SIM_KIB, 0, 0 };
	sim_network.delay_ns = 50 * TERN_US;
	start_stream(NULL);
	sim_run_for(TERN_MS);
	while (!route(first)->carried_bytes)
		first++;
	route(first)->loss = 0.06;
	cr_assert_gt(received_mbit(3 * TERN_SECOND, 100 * TERN_MS), 1800);
	sim_job_close();
}

Test(spread, a_policer_is_faced_with_one_flow)
{
	open_routes(2, 1, false, 4, 0);
	sim_host(1)->policer = (struct sim_policer){ 100 * MEGABIT, 64 * SIM_KIB, 0 };
	start_stream(NULL);
	sim_rival_start(sim_host(1), UINT64_MAX);
	sim_run_for(5 * TERN_SECOND);
	cr_assert_eq(sim_peer_stats(0, 1).paths, 1);
	sim_job_close();
}

Test(spread, senders_that_meet_in_one_queue_keep_to_one_port_each)
{
	const uint32_t hosts = 9;
	uint32_t paths = 0;

	open_routes(hosts, 1, false, 4, 0);
	sim_host(0)->bottleneck = (struct sim_bottleneck){ 2000 * MEGABIT, 1024 * SIM_KIB, 0, 0 };
	sim_start_all(NULL);
	for (uint32_t i = 1; i < hosts; i++)
		sim_job_start_stream(sim_at(i), sim_at(0), SIM_MIB, 2);
	sim_run_for(2 * TERN_SECOND);
	for (uint32_t i = 1; i < hosts; i++)
		paths += sim_peer_stats(i, 0).paths;
	cr_assert_leq(paths, hosts, "%u paths", paths);
	sim_job_close();
}

Test(spread, rails_that_share_a_bottleneck_leave_tcp_a_quarter)
{
	for (uint32_t queue_kib = 32; queue_kib <= 256; queue_kib *= 8) {
		const uint64_t seconds = 6;
		struct sim_rival *rival;
		double ours, tcps;

		open_routes(2, 1, true, 4, 0);
		sim_host(1)->bottleneck =
			(struct sim_bottleneck){ 100 * MEGABIT, queue_kib << 10, 0, 0 };
		start_stream(NULL);
		rival = sim_rival_start(sim_host(1), UINT64_MAX);
		sim_run_for(2 * TERN_SECOND);
		tcps = -(double)rival->delivered_bytes;
		ours = received_mbit(0, seconds * TERN_SECOND);
		tcps = (tcps + (double)rival->delivered_bytes) * 8 / (double)(seconds * MEGABIT);
		cr_expect(ours > 25 && tcps > 25, "%u KiB: %.0f and %.0f", queue_kib, ours, tcps);
		sim_job_close();
	}
}
