/* Operations that are fenced behind one that fails. The ledger checks that they have no effect. */
#include <criterion/criterion.h>

#include "sim/script.h"

static void open_connected(void)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);
}

TestSuite(fence, .init = open_connected, .fini = sim_close, .timeout = 300);

static struct sim_op *start_write(enum tern_cause_kind violation)
{
	struct sim_post post = { .peer = sim_host(1), .len = 4 * SIM_MIB, .flags = FI_WRITE };

	return &sim_rma(sim_at(0), post, 1, violation)->op;
}

static struct sim_op *send_fenced(void)
{
	struct sim_post post = { .peer = sim_host(1), .flags = FI_TAGGED | FI_FENCE };

	return &sim_send(sim_at(0), post)->op;
}

static void expect_fenced_off(const struct sim_op *op)
{
	cr_assert_eq(sim_await(op), FI_ECANCELED);
	cr_assert_eq(op->cause.kind, TERN_CAUSE_FENCED);
}

Test(fence, a_refused_write_fails_what_is_behind_the_fence_and_no_more)
{
	struct sim_op *write = start_write(TERN_CAUSE_BAD_KEY);
	struct sim_op *before = sim_offer(0, 1, 8);
	struct sim_op *fenced = send_fenced();
	struct sim_op *after = sim_offer(0, 1, 9);

	cr_assert_eq(sim_await(write), FI_EACCES);
	expect_fenced_off(fenced);
	expect_fenced_off(after);
	cr_assert_eq(sim_await(before), 0);
	cr_assert_eq(sim_await(send_fenced()), 0);
}

#ifndef SIM_MEMORY_CHANNEL /* it does not tell a restart from a crash */
Test(fence, a_fenced_message_does_not_move_to_the_next_connection)
{
	struct sim_op *write = start_write(TERN_CAUSE_NONE);
	struct sim_op *fenced = send_fenced();

	sim_run_for_bytes(SIM_MIB);
	sim_process_crash(sim_at(1));
	sim_network.reports_closed_ports = false;
	sim_start(1, NULL);
	cr_assert_eq(sim_await(write), FI_ECONNRESET);
	expect_fenced_off(fenced);
}
#endif

Test(fence, a_cancellation_is_a_failure)
{
	struct sim_op *write = start_write(TERN_CAUSE_NONE);
	struct sim_op *fenced = send_fenced();

	sim_op_cancel(write);
	expect_fenced_off(fenced);
	cr_assert_eq(sim_await(send_fenced()), 0);
}

Test(fence, a_fence_outlasts_its_cancelled_operation)
{
	struct sim_op *write = start_write(TERN_CAUSE_NONE);

	sim_op_cancel(send_fenced());
	cr_assert_eq(sim_await(sim_offer(0, 1, 8)), 0);
	cr_assert_eq(write->outcome, SIM_SUCCEEDED);
}

static struct sim_message *inject(uint64_t tag, uint64_t flags)
{
	return sim_send(sim_at(0), (struct sim_post){ .peer = sim_host(1),
						      .tag = tag,
						      .flags = FI_TAGGED | FI_INJECT | flags,
						      .silent = true });
}

Test(fence, injects_behind_one_outlive_their_context_unless_something_before_it_is_cut_short)
{
	struct sim_message *kept[] = { inject(1, 0), inject(2, FI_FENCE), inject(3, 0), NULL };
	struct sim_message *dropped;

	start_write(TERN_CAUSE_NONE);
	kept[3] = inject(4, 0);
	dropped = inject(5, FI_FENCE);
	sim_process_reopen_tx(sim_at(0));
	sim_offer_receives();
	sim_run_for(TERN_SECOND);
	for (size_t i = 0; i < TERN_COUNT_OF(kept); i++)
		cr_assert(kept[i]->taker, "inject %zu is lost", i);
	cr_assert_null(dropped->taker);
}

Test(fence, closing_a_context_in_mid_write_drops_what_is_behind_the_fence)
{
	struct sim_message *dropped;

	start_write(TERN_CAUSE_NONE);
	dropped = inject(1, FI_FENCE);
	sim_run_for_bytes(SIM_MIB);
	sim_process_reopen_tx(sim_at(0));
	sim_offer_receives();
	sim_run_for(TERN_SECOND);
	cr_assert_null(dropped->taker);
}

Test(fence, a_failure_of_a_closed_context_fails_nothing_of_the_next)
{
	struct sim_post post = { .peer = sim_host(1), .len = 8, .flags = FI_WRITE };
	struct sim_message *dropped, *kept;

	sim_rma(sim_at(0), post, 1, TERN_CAUSE_BAD_KEY);
	dropped = inject(1, FI_FENCE);
	sim_process_reopen_tx(sim_at(0));
	kept = inject(2, FI_FENCE);
	sim_process_reopen_tx(sim_at(0));
	cr_assert_eq(sim_await(send_fenced()), 0);
	sim_offer_receives();
	cr_assert(kept->taker);
	cr_assert_null(dropped->taker);
}
