/* Collectives. sim/collective.c checks every result, and that nothing fails without a reason. */
#include <criterion/criterion.h>

#include "sim/collective.h"
#include "sim/history.h"
#include "sim/script.h"
#include "transport/state.h"

#define HOSTS 19

static void open_world(void)
{
	sim_open_running(HOSTS);
}

TestSuite(group, .init = open_world, .fini = sim_close, .timeout = 300);

/* Ranks run against the hosts' order, so that no rank is its own index. */
static struct sim_group *group_of(uint32_t size)
{
	struct sim_host *hosts[HOSTS];

	for (uint32_t rank = 0; rank < size; rank++)
		hosts[rank] = sim_host(HOSTS - 1 - rank);
	return sim_group_new(hosts, size);
}

static void step_all_but(struct sim_group *group, uint32_t size, uint32_t absent)
{
	for (uint32_t rank = 0; rank < size; rank++)
		cr_assert(rank == absent || sim_group_step(group, rank));
	sim_run_for(10 * TERN_MS);
}

static void assert_failed(const struct sim_group *group, uint32_t size, uint32_t culprit, int err)
{
	for (uint32_t rank = 0; rank < size; rank++) {
		struct tern_completion last;

		if (rank == culprit)
			continue;
		cr_assert_eq(sim_group_ended(group, rank, &last), 1, "rank %u waits", rank);
		cr_assert(err ? last.err == err : last.err, "rank %u: %d", rank, last.err);
		cr_assert_eq(sim_host_named(&last.cause.peer), sim_host(HOSTS - 1 - culprit),
			     "rank %u blames host %u for %u, cause %u", rank,
			     sim_host_named(&last.cause.peer)->index, culprit, last.cause.kind);
	}
}

Test(group, every_collective_is_right_for_every_size_and_algorithm)
{
	for (uint32_t size = 1; size <= HOSTS; size += size < 9 ? 1 : 5) {
		for (size_t count = 0; count < 10000; count = 66 * count + 1) {
			struct sim_group *group = group_of(size);

			for (int kind = FI_BARRIER; kind <= FI_GATHER; kind++)
				sim_group_plan(group, kind,
					       tern_collective_has_blocks(kind)
						       ? tern_min(count, 300)
						       : count,
					       sim_below(size));
			sim_collectives_drain();
		}
	}
}

Test(group, a_member_that_dies_before_its_call_fails_all_others_and_is_named)
{
	for (int kind = FI_BARRIER; kind <= FI_GATHER; kind++) {
		const uint32_t size = 7, victim = kind % size;
		struct sim_group *group = group_of(size);

		sim_group_plan(group, kind, kind % 2 ? 1 : 20000, 2);
		step_all_but(group, size, size);
		step_all_but(group, size, victim);
		sim_process_crash(sim_at(HOSTS - 1 - victim));
		sim_run_for(70 * TERN_SECOND);
		assert_failed(group, size, victim, 0);
		sim_start(HOSTS - 1 - victim, NULL);
		sim_run_for(TERN_SECOND);
	}
}

Test(group, a_members_successor_does_not_keep_the_others_waiting)
{
	struct sim_group *group = group_of(4);

	sim_group_plan(group, FI_ALLREDUCE, 1, 0);
	step_all_but(group, 4, 4);
	sim_run_for(2000 * TERN_SECOND); /* the connections retire */
	sim_process_crash(sim_at(HOSTS - 1));
	sim_start(HOSTS - 1, NULL);
	step_all_but(group, 4, 0);
	sim_run_for(TERN_SECOND);
	assert_failed(group, 4, 0, 0);
}

Test(group, a_member_that_closes_its_group_fails_all_others_at_once)
{
	struct sim_group *group = group_of(HOSTS);

	sim_group_plan(group, FI_ALLTOALL, 20000, 0);
	step_all_but(group, HOSTS, HOSTS);
	step_all_but(group, HOSTS, 5);
	sim_group_desert(group, 5);
	sim_run_for(100 * TERN_MS);
	assert_failed(group, HOSTS, 5, FI_ECONNABORTED);
	for (uint32_t host = 0; host < HOSTS; host++)
		cr_assert_eq(sim_process_stats(sim_at(host)).unexpected_msgs, 0);
}

Test(group, a_member_that_leaves_in_mid_transfer_is_named_by_all)
{
	struct sim_group *group = group_of(4);

	sim_group_plan(group, FI_ALLREDUCE, SIM_MIB, 0);
	step_all_but(group, 4, 4);
	for (uint32_t rank = 0; rank < 4; rank++)
		sim_group_step(group, rank);
	sim_run_for_bytes(SIM_MIB);
	sim_group_desert(group, 1);
	sim_run_for(TERN_SECOND);
	assert_failed(group, 4, 1, FI_ECONNABORTED);
}

Test(group, a_slow_member_is_waited_for)
{
	struct sim_group *group = group_of(3);
	struct tern_completion last;

	sim_group_plan(group, FI_BROADCAST, 1, 0);
	step_all_but(group, 3, 3);
	step_all_but(group, 3, 2);
	sim_run_for(1000 * TERN_SECOND);
	cr_assert(!sim_group_ended(group, 0, &last) && !sim_group_ended(group, 1, &last));
}

Test(group, steps_grow_with_the_logarithm_of_the_size)
{
	static uint32_t buffer[1000];

	for (int kind = FI_BARRIER; kind <= FI_GATHER; kind++) {
		struct tern_collective_args args = {
			kind, buffer, buffer, 1, FI_UINT32, FI_SUM, 0
		};
		struct tern_schedule schedule;
		size_t transfers = 0;

		cr_assert(tern_schedule_init(&schedule, &args, TERN_COUNT_OF(buffer), 0));
		for (size_t i = 0; i < schedule.count; i++)
			transfers += schedule.steps[i].kind <= TERN_STEP_RECV;
		cr_assert_eq(transfers, 20, "collective %d", kind);
		tern_schedule_fini(&schedule);
	}
}

#ifndef SIM_MEMORY_CHANNEL /* it has every feature, and loses nothing */
Test(group, a_member_that_was_given_up_on_and_came_back_is_told_of_the_failure)
{
	struct sim_group *group = group_of(2);
	struct tern_completion last;

	sim_group_plan(group, FI_BARRIER, 0, 0);
	/* Rank 1 joins late, so only rank 0 has met the other. */
	step_all_but(group, 2, 1);
	step_all_but(group, 2, 0);
	sim_partition(sim_host(HOSTS - 2), 65 * TERN_SECOND, true, true);
	cr_assert_eq(sim_await(sim_offer(HOSTS - 1, HOSTS - 2, 8)), FI_ETIMEDOUT);
	sim_run_for(10 * TERN_SECOND);
	sim_move(HOSTS - 1, HOSTS - 2, 8, 1);
	step_all_but(group, 2, 0);
	step_all_but(group, 2, 1);
	sim_run_for(TERN_SECOND);
	cr_assert(sim_group_ended(group, 0, &last) && last.err);
	cr_assert(sim_group_ended(group, 1, &last) && last.err);
}

Test(group, a_peer_without_the_feature_is_sent_nothing)
{
	struct sim_group *group = group_of(2);

	sim_move(HOSTS - 1, HOSTS - 2, 8, 1);
	sim_history_other_version(sim_host(HOSTS - 2));
	tern_conn_find(&sim_at(HOSTS - 1)->transport->conns, &sim_host(HOSTS - 2)->addr)->features =
		0;
	sim_group_plan(group, FI_BARRIER, 0, 0);
	step_all_but(group, 2, 1);
	step_all_but(group, 2, 1);
	assert_failed(group, 2, 1, FI_EOPNOTSUPP);
	cr_assert_eq(sim_process_stats(sim_at(HOSTS - 2)).unexpected_msgs, 0);
	sim_group_desert(group, 0);
	sim_process_crash(sim_at(HOSTS - 2));
}
#endif
