/* Reads, writes and atomics between two hosts. */
#include <criterion/criterion.h>

#include "sim/script.h"

static const uint64_t directions[] = { FI_READ, FI_WRITE };

static void open_lossy_pair(void)
{
	sim_open_running(2);
	sim_network.loss = sim_network.duplication = sim_network.reordering = 0.1;
}

TestSuite(rma, .init = open_lossy_pair, .fini = sim_close, .timeout = 300);

static struct sim_transfer *transfer(uint64_t flags, size_t len, enum tern_cause_kind violation)
{
	struct sim_post post = { .peer = sim_host(1), .len = len, .segments = 3, .flags = flags };

	return sim_rma(sim_at(0), post, TERN_RMA_IOV_LIMIT, violation);
}

Test(rma, a_violation_fails_at_the_initiator_and_the_connection_lives)
{
	for (int kind = TERN_CAUSE_BAD_KEY; kind <= TERN_CAUSE_BAD_ACCESS; kind++) {
		for (int i = 0; i < 20; i++) {
			struct sim_transfer *bad = transfer(directions[i % 2], 64 << (i / 2), kind);

			cr_assert_eq(sim_await(&bad->op), bad->violation ? FI_EACCES : 0);
			cr_assert_eq(sim_await(&transfer(directions[i % 2], 5000, 0)->op), 0);
		}
	}
	cr_assert_gt(sim_ledger_count(SIM_FAILED), 40);
	cr_assert_eq(sim_transport_stats(0).connects, 1);
}

Test(rma, a_region_closed_in_mid_transfer_fails_only_that_transfer)
{
	for (size_t i = 0; i < 2; i++) {
		struct sim_transfer *failing = transfer(directions[i], 4 * SIM_MIB, 0);
		struct sim_transfer *other = transfer(directions[i], SIM_MIB, 0);

		sim_run_for_bytes(SIM_MIB);
		for (size_t range = 0; range < failing->range_count; range++)
			sim_region_close(&failing->ranges[range].region);
		cr_assert_neq(sim_await(&failing->op), 0);
		cr_assert_eq(sim_await(&other->op), 0);
	}
	cr_assert_eq(sim_transport_stats(0).connects, 1);
}

Test(rma, a_fenced_message_arrives_after_the_write_before_it)
{
	struct sim_transfer *write = transfer(FI_WRITE, SIM_MIB, 0);
	struct sim_op *receive = sim_expect(1, 0);

	sim_send(sim_at(0),
		 (struct sim_post){ .peer = sim_host(1), .flags = FI_TAGGED | FI_FENCE });
	sim_await(receive);
	cr_assert_eq(write->op.outcome, SIM_SUCCEEDED);
}

Test(rma, a_fence_does_not_hold_up_what_the_peer_asks_of_us)
{
	struct sim_post read = { .peer = sim_host(0), .len = SIM_MIB, .flags = FI_READ };

	sim_offer(0, 1, SIM_MIB);

	struct sim_transfer *fenced = transfer(FI_WRITE | FI_FENCE, 8, 0);

	cr_assert_eq(sim_await(&sim_rma(sim_at(1), read, 1, TERN_CAUSE_NONE)->op), 0);
	sim_move(1, 0, SIM_MIB, 1);
	cr_assert_eq(fenced->op.outcome, SIM_PENDING);
}

Test(rma, the_target_counts_each_operation_once)
{
	for (int i = 0; i < 100; i++)
		transfer(i % 4 ? FI_WRITE | FI_REMOTE_CQ_DATA : FI_READ, 1 + 1000 * i, 0);
	sim_drain();
	cr_assert_eq(sim_at(1)->counters[TERN_COUNT_REMOTE_WRITE].value, 75);
	cr_assert_eq(sim_at(1)->counters[TERN_COUNT_REMOTE_READ].value, 25);
}

Test(rma, atomics_apply_once_and_in_order_whatever_is_resent)
{
	sim_network.loss = sim_network.duplication = 0.3;
	for (size_t i = 0; i < 1000; i++)
		sim_atomic(sim_at(0), (struct sim_post){ .peer = sim_host(1), .len = i % 400 });
	sim_drain();
	cr_assert_eq(sim_ledger_count(SIM_SUCCEEDED), 1000);
}
