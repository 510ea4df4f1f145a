/* A receiver that has no room for the next record. */
#include <criterion/criterion.h>

#include "sim/script.h"

TestSuite(stall, .timeout = 300);

/* A write with CQ data, which 1 cannot take until it may queue events again. */
static struct sim_op *stall_behind_message(size_t len)
{
	struct sim_post post = { .peer = sim_host(1),
				 .len = 8,
				 .flags = FI_WRITE | FI_REMOTE_CQ_DATA };
	struct sim_op *write;

	sim_move(0, 1, 8, 1);
	sim_at(1)->domain.events.limit = 0;
	sim_offer(0, 1, len);
	write = &sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE)->op;
	for (int i = 0; i < 100; i++)
		sim_offer(0, 1, 3000);
	sim_run_for(TERN_SECOND);
	return write;
}

Test(stall, granted_payload_still_flows)
{
	for (int lossy = 0; lossy < 2; lossy++) {
		sim_open_running(2);
		sim_network.loss = 0.1 * lossy;

		struct sim_op *write = stall_behind_message(SIM_MIB);

		cr_assert_eq(sim_await(sim_expect(1, SIM_MIB)), 0);
		cr_assert_eq(write->outcome, SIM_PENDING);
		sim_at(1)->domain.events.limit = TERN_DOMAIN_OPS_LIMIT;
		cr_assert_eq(sim_await(write), 0);
		sim_close();
	}
}

Test(stall, payload_that_cannot_pass_it_ends_in_an_error)
{
	const size_t beyond_the_span = 50 * SIM_MIB;

	sim_open_running(2);
	sim_history_out_of_room(sim_host(1));

	struct sim_op *write = stall_behind_message(beyond_the_span);
	struct sim_op *receive = sim_expect(1, beyond_the_span);

	cr_assert_eq(sim_await(write), FI_ENOMEM);
	cr_assert_eq(sim_await(receive), FI_ECONNRESET);
	cr_assert_lt(sim_now_ns, 6 * TERN_SECOND);
	sim_at(1)->domain.events.limit = TERN_DOMAIN_OPS_LIMIT;
	sim_close();
}

Test(stall, cancelling_a_refused_message_is_no_deadlock)
{
	struct sim_post post = { .len = 8, .flags = FI_WRITE | FI_REMOTE_CQ_DATA };
	struct sim_op *write, *send;

	sim_open_running(2);
	sim_move(0, 1, SIM_MIB, 1);
	sim_at(1)->domain.events.limit = 0;
	/* While this awaits its grant, the next large message is an envelope alone. */
	sim_offer(0, 1, SIM_MIB);
	sim_run_for(TERN_MS);
	post.peer = sim_host(1);
	write = &sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE)->op;
	send = sim_offer(0, 1, SIM_MIB);
	sim_run_for(TERN_SECOND);
	sim_op_cancel(send);
	sim_run_for(2 * sim_at(0)->config.peer_timeout_ns);
	cr_assert_eq(write->outcome, SIM_PENDING);
	sim_at(1)->domain.events.limit = TERN_DOMAIN_OPS_LIMIT;
	cr_assert_eq(sim_await(write), 0);
	sim_close();
}

Test(stall, it_costs_few_datagrams_and_no_datagram_size)
{
	sim_open_running(2);
	sim_move(0, 1, SIM_MIB, 1);
	stall_behind_message(SIM_MIB);

	uint64_t sent = sim_network.sent;

	sim_run_for(5 * TERN_SECOND);
	cr_assert_lt(sim_network.sent - sent, 100);
	cr_assert_eq(sim_peer_stats(0, 1).datagram_size, 1472);
	sim_at(1)->domain.events.limit = TERN_DOMAIN_OPS_LIMIT;
	sim_close();
}
