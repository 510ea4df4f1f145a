/* Many endpoints at once, on slow hosts with stock socket buffers. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "sim/script.h"

TestSuite(jobs, .timeout = 600);

static void open_stock(uint32_t count, uint64_t away_ns)
{
	struct sim_process_config config = sim_process_defaults();

	config.cpu = (struct sim_cpu){ .packet_ns = 2 * TERN_US,
				       .slice_ns = 3 * TERN_MS,
				       .away_ns = away_ns };
	config.link.rx_batch = 8;
	sim_open(1, count);
	for (uint32_t i = 0; i < count; i++)
		sim_host(i)->rx_capacity_bytes = SIM_STOCK_BUFFER_BYTES;
	sim_start_all(&config);
}

static bool all_ended_or_collapsed(const void *msgs)
{
	uint64_t count = *(const uint64_t *)msgs;

	return sim_job.sent_msgs + sim_job.received_msgs + sim_job.failed_ops == 2 * count ||
	       sim_network.sent > 20 * count;
}

static void check_all_to_all(uint32_t count, uint64_t away_ns)
{
	uint64_t msgs = (uint64_t)count * (count - 1);

	open_stock(count, away_ns);
	sim_job_start_all_to_all();
	sim_run_until(all_ended_or_collapsed, &msgs, 100 * TERN_SECOND);
	cr_log_info("%u endpoints: %.2f datagrams a message", count,
		    (double)sim_network.sent / (double)msgs);
	cr_assert(sim_job.sent_msgs == msgs && sim_job.received_msgs == msgs);
	cr_assert_leq(sim_network.sent, 8 * msgs);
	sim_job_close();
}

Test(jobs, an_all_to_all_start_does_not_collapse)
{
	check_all_to_all(300, 0);
	check_all_to_all(300, 100 * TERN_MS);
}

Test(jobs, nor_does_one_of_2000_endpoints, .timeout = 7200)
{
	if (!getenv("TERN_TEST_LARGE"))
		cr_skip_test("it takes minutes and 10 GB: set TERN_TEST_LARGE=1");
	check_all_to_all(2000, 0);
	check_all_to_all(2000, 10 * TERN_MS);
}

static void check_gather(uint32_t senders)
{
	uint64_t resent = 0, sent = 0;

	open_stock(1 + senders, 6 * TERN_MS);
	for (uint32_t i = 1; i <= senders; i++)
		sim_job_start_stream(sim_at(i), sim_at(0), SIM_MIB, 1);
	sim_run_for_bytes(200 * SIM_MIB);
	for (uint32_t i = 1; i <= senders; i++) {
		resent += sim_transport_stats(i).traffic.resent_pkts;
		sent += sim_transport_stats(i).traffic.tx_pkts;
		cr_assert_gt(sim_peer_stats(0, i).traffic.rx_bytes, 50 * SIM_KIB);
	}
	cr_assert_lt(resent, sent / 50, "%u senders resent %" PRIu64 " of %" PRIu64, senders,
		     resent, sent);
	sim_job_close();
}

Test(jobs, senders_together_stay_within_the_receive_queue)
{
	check_gather(80);
	check_gather(200);
}

Test(jobs, an_answer_behind_a_backlog_is_not_taken_for_lost)
{
	struct sim_process_config slow = sim_process_defaults();

	slow.cpu.packet_ns = 100 * TERN_US;
	slow.link.rx_batch = 8;
	sim_open(1, 3);
	sim_start(0, &slow);
	sim_start(1, NULL);
	for (int i = 0; i < 20; i++)
		sim_move(0, 1, 8, 1);
	for (int hides = 0; hides < 2; hides++) {
		sim_at(0)->link.traits.hides_wait = hides;
		for (int i = 0; i < 500; i++)
			sim_network_forge(sim_datagram_noise(sim_host(2), sim_host(0), 100));
		sim_run_for(2 * sim_network.delay_ns);

		uint64_t sent = sim_transport_stats(0).traffic.tx_pkts;

		cr_assert_gt(sim_move(0, 1, 8, 1), 40 * TERN_MS);
		cr_assert_eq(sim_transport_stats(0).traffic.tx_pkts, sent + 1);
	}
	sim_close();
}

Test(jobs, hosts_that_are_off_get_few_retries_and_delay_no_repair)
{
	const uint32_t off = 200;
	uint64_t sent;

	sim_open(1, 2 + off);
	sim_start(0, NULL);
	sim_start(1, NULL);
	sim_move(0, 1, 8, 1);
	for (int i = 0; i < 10; i++)
		sim_move(0, 1, 8, 1);
	for (uint32_t i = 0; i < off; i++) {
		sim_switch_off(sim_host(2 + i), 100 * TERN_SECOND);
		sim_offer(0, 2 + i, 8);
	}
	sent = sim_network.sent;
	sim_run_for(10 * TERN_SECOND);
	cr_assert_lt(sim_network.sent - sent, 10 * 150);
	sim_network.loss = 0.2;
	for (int i = 0; i < 100; i++)
		cr_assert_lt(sim_move(0, 1, 8, 1), 50 * TERN_MS);
	sim_close();
}

Test(jobs, a_stream_of_small_reads_does_not_starve_a_send)
{
	struct sim_op *last_read = NULL;

	sim_open_running(2);
	sim_move(1, 0, 8, 10000);
	sim_host(1)->bottleneck = (struct sim_bottleneck){ 100000000, 128 * SIM_KIB, 0, 0 };
	for (int i = 0; i < 4000; i++)
		last_read = &sim_rma(sim_at(1),
				     (struct sim_post){
					     .peer = sim_host(0), .len = 256, .flags = FI_READ },
				     1, TERN_CAUSE_NONE)
				     ->op;
	sim_run_for(10 * TERN_MS);
	cr_assert_lt(sim_move(0, 1, 128, 1), 10 * TERN_MS);
	cr_assert_eq(last_read->outcome, SIM_PENDING);
	sim_close();
}
