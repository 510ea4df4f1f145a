/* fi_cancel of sends, RMA and atomics. The ledger checks that each ends at once, and only once. */
#include <criterion/criterion.h>

#include "ops/state.h"
#include "sim/script.h"

static void open_connected(void)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);
}

TestSuite(cancel, .init = open_connected, .fini = sim_close, .timeout = 300);

static void cancel(struct sim_op *op)
{
	sim_op_cancel(op);
	cr_assert_eq(op->err, FI_ECANCELED);
}

static void expect_no_trace(void)
{
	sim_run_for(5 * TERN_SECOND);
	for (uint32_t i = 0; i < 2; i++) {
		cr_assert_eq(sim_process_stats(sim_at(i)).unexpected_msgs, 0);
		cr_assert_eq(sim_transport_stats(i).active_peers, 0);
		cr_assert_eq(sim_transport_stats(i).drops[TERN_DROP_BAD_FRAME], 0);
	}
	sim_move(0, 1, 5000, 10);
}

static struct sim_op *transfer(uint64_t flags, size_t len)
{
	struct sim_post post = { .peer = sim_host(1), .len = len, .flags = flags };

	return &sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE)->op;
}

Test(cancel, an_unmatched_send_leaves_the_receiver)
{
	struct sim_op *send = sim_offer(0, 1, SIM_MIB);

	sim_run_for(TERN_SECOND);
	cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 1);
	cancel(send);
	expect_no_trace();
}

Test(cancel, a_send_in_mid_transfer_fails_its_receive_and_nothing_else)
{
	struct sim_op *send, *receive;

	sim_move_partly(0, 1, &send, &receive);

	struct sim_op *write = transfer(FI_WRITE, SIM_MIB);

	cancel(send);
	cr_assert_eq(sim_await(receive), FI_ECANCELED);
	cr_assert_eq(sim_await(write), 0);
	expect_no_trace();
}

Test(cancel, a_grant_may_cross_the_cancellation)
{
	struct sim_op *send = sim_offer(0, 1, SIM_MIB);

	sim_run_for(TERN_SECOND);
	sim_expect(1, SIM_MIB);
	cancel(send);
	expect_no_trace();
}

Test(cancel, reads_and_writes_end_in_mid_transfer)
{
	for (int reads = 0; reads < 2; reads++) {
		struct sim_op *op = transfer(reads ? FI_READ : FI_WRITE, 4 * SIM_MIB);

		sim_run_for_bytes(SIM_MIB);
		cancel(op);
		expect_no_trace();
	}
}

#ifndef SIM_MEMORY_CHANNEL /* it cannot be partitioned */
Test(cancel, nothing_waits_for_a_silent_peer)
{
	sim_partition(sim_host(1), TERN_SECOND, true, true);

	struct sim_op *ops[] = {
		sim_offer(0, 1, 8),
		sim_offer(0, 1, 5000),
		transfer(FI_READ, 8),
		sim_atomic(sim_at(0), (struct sim_post){ .peer = sim_host(1) }),
		transfer(FI_WRITE, SIM_MIB),
	};

	sim_run_for(TERN_MS);
	for (size_t i = 0; i < TERN_COUNT_OF(ops); i++)
		cancel(ops[i]);
	expect_no_trace();
}
#endif

Test(cancel, an_unsent_message_gives_its_credit_back)
{
	const struct tern_peer *peer = sim_at(0)->engine->recent;
	struct sim_post post = { .peer = sim_host(1), .len = 200, .flags = FI_MORE };
	uint32_t envelopes = peer->credit[TERN_ENVELOPES].spendable;
	uint32_t bytes = peer->credit[TERN_BYTES].spendable;

	cancel(&sim_send(sim_at(0), post)->op);
	cr_assert_eq(peer->credit[TERN_ENVELOPES].spendable, envelopes);
	cr_assert_eq(peer->credit[TERN_BYTES].spendable, bytes);
	expect_no_trace();
}

Test(cancel, a_handshake_that_lost_its_operation_still_makes_a_connection)
{
	sim_run_for(3 * sim_at(0)->config.idle_timeout_ns);
	cancel(sim_offer(0, 1, 8));
	sim_run_for(2 * sim_at(0)->config.peer_timeout_ns);
	expect_no_trace();
}
