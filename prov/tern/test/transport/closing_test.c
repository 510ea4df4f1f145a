/* How connections end: by a goodbye, or by retirement. */
#include <criterion/criterion.h>

#include "sim/script.h"

TestSuite(closing, .timeout = 300);

static uint64_t time_to_close(uint32_t index)
{
	uint64_t start_ns = sim_now_ns;

	sim_process_close(sim_at(index));
	sim_wait_for_closes();
	return sim_now_ns - start_ns;
}

Test(closing, injects_arrive_though_their_sender_closes_at_once)
{
	for (uint64_t seed = 0; seed < 50; seed++) {
		sim_open(seed, 2);
		sim_start_all(NULL);
		sim_network.loss = 0.1;
		for (size_t i = 0; i < 300; i++)
			sim_send(sim_at(0), (struct sim_post){ .peer = sim_host(1),
							       .len = i % 129,
							       .flags = FI_INJECT,
							       .silent = true });
		time_to_close(0);
		cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 300);
		sim_close();
	}
}

Test(closing, with_nothing_unacknowledged_it_takes_a_round_trip_or_two)
{
	sim_open_running(20);
	for (uint32_t i = 1; i < 20; i++)
		sim_move(0, i, 8, 1);
	cr_assert_lt(time_to_close(0), 5 * sim_network.delay_ns);
	cr_assert_lt(time_to_close(1), 5 * sim_network.delay_ns);
	cr_assert_eq(sim_transport_stats(2).peers, 0);
	cr_assert_eq(sim_transport_stats(2).deaths, 0);
	sim_close();
}

Test(closing, the_goodbye_carries_the_last_ack)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);

	struct sim_op *receive = sim_expect(1, 8), *send = sim_offer(0, 1, 8);

	sim_partition(sim_host(1), 15 * TERN_US, false, true);
	sim_await(receive);
	sim_host(1)->mute_until_ns = 0;
	time_to_close(1);
	cr_assert_eq(sim_await(send), 0);
	sim_close();
}

Test(closing, dead_peers_are_waited_for_in_parallel_and_only_for_the_linger_time)
{
	sim_open_running(4);
	for (uint32_t i = 1; i < 4; i++) {
		sim_move(0, i, 8, 1);
		sim_process_crash(sim_at(i));
		sim_send(sim_at(0), (struct sim_post){ .peer = sim_host(i), .flags = FI_INJECT });
	}

	uint64_t taken_ns = time_to_close(0);

	cr_assert(taken_ns >= 5 * TERN_SECOND && taken_ns <= 6 * TERN_SECOND + TERN_MS);
	sim_close();
}

Test(closing, either_side_may_close_in_mid_transfer)
{
	for (uint32_t closer = 0; closer < 2; closer++) {
		struct sim_op *ops[2];

		sim_open_running(2);
		sim_network.loss = 0.05;
		sim_move_partly(0, 1, &ops[0], &ops[1]);
		cr_assert_lt(time_to_close(closer), TERN_SECOND);

		int err = sim_await(ops[!closer]);

		cr_assert(err == FI_ESHUTDOWN || err == FI_ECANCELED, "error %d", err);
		cr_assert_lt(sim_now_ns, 2 * TERN_SECOND);
		sim_close();
	}
}

Test(closing, a_fenced_message_does_not_arrive_without_the_write_before_it)
{
	sim_open_running(2);

	struct sim_post post = { .peer = sim_host(1), .len = 4 * SIM_MIB, .flags = FI_WRITE };

	sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE);
	post.len = 8;
	post.flags = FI_TAGGED | FI_FENCE;
	sim_send(sim_at(0), post);
	sim_run_for_bytes(SIM_MIB);
	sim_process_close(sim_at(0));
	sim_wait_for_closes();
	cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 0);
	sim_close();
}

Test(closing, retirement_fails_nothing_however_it_races_with_traffic)
{
	struct sim_process_config config = sim_process_defaults();

	config.idle_timeout_ns = 5 * TERN_MS;
	sim_open(1, 2);
	sim_start_all(&config);
	sim_network.delay_ns = TERN_MS;
	sim_network.loss = 0.1;
	for (int i = 0; i < 3000; i++) {
		uint32_t from = sim_below(2);

		sim_move(from, !from, 8, 1);
		sim_run_for(sim_scale(TERN_MS, 2 * TERN_SECOND));
	}
	cr_assert_gt(sim_transport_stats(0).connects, 100);
	cr_assert_eq(sim_transport_stats(0).deaths, 0);
	sim_close();
}

static void serve_client(uint32_t index)
{
	struct sim_directory *directory = &sim_at(0)->directory;

	sim_start(index, NULL);
	sim_directory_set(directory, 0, index % 2 ? sim_host(index) : NULL);
	sim_move(index, 0, 8, 1);
	if (index % 2)
		sim_move(0, index, 8, 1);
	if (index % 3)
		sim_process_close(sim_at(index));
	else
		sim_process_crash(sim_at(index));
}

Test(closing, memory_returns_after_100000_short_lived_clients)
{
	const uint32_t clients = 100000;
	struct sim_process_config server = sim_process_defaults();

	server.knows_nobody = true;
	server.peer_timeout_ns = TERN_SECOND; /* fewer probes to those that vanished */
	sim_open(1, 1 + clients);
	sim_start(0, &server);

	size_t level = sim_memory.bytes;

	for (uint32_t i = 1; i <= clients; i++)
		serve_client(i);
	cr_assert_geq(sim_transport_stats(0).peers, clients / 3);
	sim_run_for(2 * server.idle_timeout_ns + 2 * server.peer_timeout_ns);
	cr_assert_eq(sim_transport_stats(0).peers, 0);
	cr_assert_lt(sim_memory.bytes, level + SIM_MIB, "%zu bytes, from %zu", sim_memory.bytes,
		     level);
	sim_close();
}

Test(closing, a_reset_fails_the_message_that_came_in_while_we_were_retiring)
{
	struct sim_process_config retiring = sim_process_defaults(), impatient = retiring;
	struct sim_op *receive;

	retiring.idle_timeout_ns = 100 * TERN_MS;
	impatient.peer_timeout_ns = 5 * TERN_SECOND;
	sim_open(1, 2);
	sim_start(0, &retiring);
	sim_start(1, &impatient);
	sim_move(1, 0, 8, 1);
	sim_run_for(50 * TERN_MS);
	sim_partition(sim_host(1), 8 * TERN_SECOND, true, false);
	sim_run_for(300 * TERN_MS);
	receive = sim_expect(0, SIM_MIB);
	sim_offer(1, 0, SIM_MIB);
	cr_assert_eq(sim_await(receive), FI_ECONNRESET);
	cr_assert_eq(receive->cause.kind, TERN_CAUSE_RESET);
	sim_close();
}
