/* Paths that tern does not have to itself, and hosts whose cores it does not. */
#include <criterion/criterion.h>

#include "sim/script.h"

#define MEGABIT UINT64_C(1000000)

TestSuite(sharing, .timeout = 600);

struct shares {
	double tern, tcp; /* of the rate */
	double resent;
};

static void start_stream(void)
{
	sim_job_start_stream(sim_at(0), sim_at(1), 32 * SIM_KIB, 128);
}

/* Lets the flows settle for a third of the time, and closes the world. */
static struct shares measure(const struct sim_rival *rival, uint64_t mbit, uint64_t duration_ns)
{
	double capacity_bytes = (double)(mbit * duration_ns) / 8000;
	struct tern_traffic traffic;
	struct shares shares;

	sim_run_for(duration_ns / 3);
	shares.tern = -(double)sim_peer_stats(1, 0).traffic.rx_bytes / capacity_bytes;
	shares.tcp = rival ? -(double)rival->delivered_bytes / capacity_bytes : 0;
	sim_run_for(duration_ns);
	shares.tern += (double)sim_peer_stats(1, 0).traffic.rx_bytes / capacity_bytes;
	shares.tcp += rival ? (double)rival->delivered_bytes / capacity_bytes : 0;
	traffic = sim_transport_stats(0).traffic;
	shares.resent = (double)traffic.resent_pkts / (double)traffic.tx_pkts;
	sim_job_close();
	return shares;
}

static void narrow(uint32_t host, uint64_t mbit, uint32_t queue_kib)
{
	sim_host(host)->bottleneck =
		(struct sim_bottleneck){ mbit * MEGABIT, queue_kib << 10, 0, 0 };
}

static void check_beside_tcp(uint64_t mbit, uint32_t queue_kib, uint64_t duration_ns)
{
	for (int tcp_first = 0; tcp_first < 2; tcp_first++) {
		struct sim_rival *rival = NULL;
		struct shares shares;

		sim_open_running(2);
		narrow(1, mbit, queue_kib);
		if (!tcp_first)
			start_stream();
		else
			rival = sim_rival_start(sim_host(1), UINT64_MAX);
		sim_run_for(300 * TERN_MS);
		if (tcp_first)
			start_stream();
		else
			rival = sim_rival_start(sim_host(1), UINT64_MAX);
		shares = measure(rival, mbit, duration_ns);
		cr_assert(shares.tern > 0.25 && shares.tcp > 0.25,
			  "%u KiB, TCP first %d: %.2f and %.2f", queue_kib, tcp_first, shares.tern,
			  shares.tcp);
	}
}

Test(sharing, tcp_and_tern_each_get_a_quarter)
{
	check_beside_tcp(100, 32, 3 * TERN_SECOND);
	check_beside_tcp(100, 256, 6 * TERN_SECOND);
	check_beside_tcp(100, 1024, 20 * TERN_SECOND);
}

Test(sharing, even_in_a_queue_shorter_than_the_delay_target)
{
	check_beside_tcp(1000, 32, 2 * TERN_SECOND);
	check_beside_tcp(1000, 64, 2 * TERN_SECOND);
}

Test(sharing, the_queue_is_short_again_once_tcp_has_gone)
{
	sim_open_running(2);
	narrow(1, 100, 256);
	start_stream();
	sim_run_for(100 * TERN_MS);
	sim_rival_start(sim_host(1), 10000);
	sim_run_for(10 * TERN_SECOND);
	cr_assert_lt(sim_host(1)->bottleneck.busy_until_ns, sim_now_ns + TERN_MS);
	sim_job_close();
}

Test(sharing, a_queue_on_the_way_back_is_not_ours)
{
	sim_open_running(2);
	narrow(1, 100, 1024);
	narrow(0, 100, 64);
	start_stream();
	sim_run_for(100 * TERN_MS);
	sim_rival_start(sim_host(0), UINT64_MAX);
	sim_run_for(2 * TERN_SECOND);
	cr_assert_lt(sim_host(1)->bottleneck.busy_until_ns, sim_now_ns + 5 * TERN_MS,
		     "nor do we fill our own");
	cr_assert_gt(measure(NULL, 100, 3 * TERN_SECOND).tern, 0.7);
}

Test(sharing, a_lone_message_never_waits_for_pacing)
{
	sim_open_running(2);
	narrow(1, 100, 256);
	sim_move(0, 1, 8, 1);
	sim_rival_start(sim_host(1), UINT64_MAX);
	for (int i = 0; i < 300; i++) {
		uint64_t sent = sim_network.sent;
		struct sim_op *send;

		sim_expect(1, 8);
		send = sim_offer(0, 1, 8);
		cr_assert_gt(sim_network.sent, sent, "message %d waits", i);
		sim_await(send);
		sim_run_for(TERN_US);
	}
	sim_close();
}

Test(sharing, it_backs_off_at_a_policer)
{
	struct shares shares;

	sim_open_running(2);
	sim_host(1)->policer = (struct sim_policer){ 100 * MEGABIT, 64 * SIM_KIB, 0 };
	start_stream();
	shares = measure(NULL, 100, 3 * TERN_SECOND);
	cr_assert(shares.resent < 0.05 && shares.tern > 0.6, "%.2f resent for %.2f", shares.resent,
		  shares.tern);
}

Test(sharing, heavy_random_loss_is_not_taken_for_a_policer)
{
	sim_open_running(2);
	narrow(1, 1000, 1024);
	sim_network.loss = 0.12;
	start_stream();
	cr_assert_gt(measure(NULL, 1000, TERN_SECOND).tern, 0.5);
}

Test(sharing, descheduled_hosts_keep_the_path_busy)
{
	struct sim_process_config config = sim_process_defaults();
	double share;

	config.cpu = (struct sim_cpu){ .packet_ns = 500,
				       .slice_ns = 3 * TERN_MS,
				       .away_ns = 3 * TERN_MS };
	sim_open(1, 2);
	sim_start_all(&config);
	narrow(1, 500, 512);
	start_stream();
	share = measure(NULL, 500, TERN_SECOND).tern;
	cr_assert_gt(share, 0.75, "%.2f", share);
}

Test(sharing, a_crowd_does_not_take_its_own_queue_for_tcps)
{
	const uint32_t senders = 32;
	uint64_t resent = 0, sent = 0;

	sim_open_running(1 + senders);
	narrow(0, 1000, 128);
	for (uint32_t i = 1; i <= senders; i++)
		sim_job_start_stream(sim_at(i), sim_at(0), SIM_MIB, 2);
	sim_run_for(2 * TERN_SECOND);
	for (uint32_t i = 1; i <= senders; i++) {
		resent += sim_transport_stats(i).traffic.resent_pkts;
		sent += sim_transport_stats(i).traffic.tx_pkts;
	}
	cr_assert_lt(resent, sent / 200, "%" PRIu64 " of %" PRIu64, resent, sent);
	sim_job_close();
}
