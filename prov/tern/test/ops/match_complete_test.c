/* Sends with FI_MATCH_COMPLETE. */
#include <criterion/criterion.h>

#include "sim/history.h"
#include "sim/script.h"
#include "transport/state.h"

static const size_t sizes[] = { 0, 8, 128, 129, 5000, 64 * SIM_KIB, 64 * SIM_KIB + 1, SIM_MIB };

static void open_pair(void)
{
	sim_open_running(2);
}

TestSuite(match_complete, .init = open_pair, .fini = sim_close, .timeout = 300);

static struct sim_op *offer(size_t len)
{
	struct sim_post post = { .peer = sim_host(1), .len = len };

	post.flags = FI_TAGGED | FI_MATCH_COMPLETE | (len == 8 ? FI_INJECT : 0);
	return &sim_send(sim_at(0), post)->op;
}

static void expect_to_wait_for_its_receive(size_t len)
{
	struct sim_op *send = offer(len);

	sim_run_for(TERN_SECOND);
	cr_assert_eq(send->outcome, SIM_PENDING, "%zu bytes", len);
	cr_assert_eq(sim_await(sim_expect(1, len)), 0);
	cr_assert_eq(sim_await(send), 0);
}

Test(match_complete, a_send_of_any_size_waits_for_its_receive)
{
	for (size_t i = 0; i < TERN_COUNT_OF(sizes); i++)
		expect_to_wait_for_its_receive(sizes[i]);
}

Test(match_complete, a_posted_receive_completes_it_even_if_too_short)
{
	for (size_t i = 0; i < TERN_COUNT_OF(sizes); i++) {
		sim_expect(1, sizes[i] / 2);
		cr_assert_eq(sim_await(offer(sizes[i])), 0);
	}
}

Test(match_complete, a_peek_is_no_match_but_a_discard_is)
{
	struct sim_op *send = offer(100);

	sim_run_for(TERN_MS);
	cr_assert_eq(sim_recv(sim_at(1), (struct sim_post){ .flags = FI_TAGGED | FI_PEEK })->op.err,
		     0);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(send->outcome, SIM_PENDING);
	sim_recv(sim_at(1), (struct sim_post){ .flags = FI_TAGGED | FI_PEEK | FI_DISCARD });
	cr_assert_eq(sim_await(send), 0);
}

#ifndef SIM_MEMORY_CHANNEL /* it has every feature, and goes idle at once */
/* Offers a message that no receive awaits, and returns how much of it the peer then stores. */
static uint64_t stored_of_unexpected(size_t len)
{
	struct sim_op *send = sim_offer(0, 1, len);
	uint64_t bytes;

	sim_run_for(5 * TERN_MS);
	bytes = sim_process_stats(sim_at(1)).unexpected_bytes;
	cr_assert_eq(send->outcome, SIM_PENDING);
	cr_assert_eq(sim_await(sim_expect(1, len)), 0);
	cr_assert_eq(sim_await(send), 0);
	return bytes;
}

Test(match_complete, a_long_send_waits_even_if_all_of_it_went_to_a_peer_that_used_to_be_ready)
{
	const size_t len = 200 * SIM_KIB;

	for (int i = 0; i < 10; i++) {
		sim_expect(1, len);
		sim_await(sim_offer(0, 1, len));
	}
	cr_assert_eq(stored_of_unexpected(len), len);
	cr_assert_eq(stored_of_unexpected(len), 60 * SIM_KIB);
}

Test(match_complete, a_peer_without_the_feature_gets_only_what_it_grants_on_a_match)
{
	sim_move(0, 1, 8, 1);
	sim_history_other_version(sim_host(1));
	tern_conn_find(&sim_at(0)->transport->conns, &sim_host(1)->addr)->features = 0;
	cr_assert_eq(sim_await(offer(64 * SIM_KIB)), FI_EOPNOTSUPP);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 0);
	expect_to_wait_for_its_receive(64 * SIM_KIB + 1);
}
#endif
