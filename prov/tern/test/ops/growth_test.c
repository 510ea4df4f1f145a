/* Patterns that could take quadratic time. The tests count steps instead of timing them. */
#include <criterion/criterion.h>

#include "ops/target_op.h"
#include "sim/script.h"

#define COUNT ((size_t)2000)
#define STEPS_EACH 8
/* Enough that, with some of them, a key shares its bucket with another's thousands of entries. */
#define SEEDS 400
#define ANY_TAG 0x7fffffff

static const uint64_t masks[] = { 0, 3, ANY_TAG, UINT64_MAX };

static struct tern_matcher matcher;
static struct tern_peer senders[2];
static struct tern_posted receives[2 * COUNT];
static struct tern_arrived messages[2 * COUNT];

TestSuite(growth, .timeout = 300);

static void take_arrived(struct tern_posted wanted, struct tern_arrived *expected)
{
	cr_assert_eq(tern_match_find_arrived(&matcher, &wanted), expected);
	tern_match_remove_arrived(&matcher, expected);
}

static void expect_linear_matching(void)
{
	cr_assert_lt(matcher.comparisons, 2 * COUNT * STEPS_EACH);
	tern_match_trim(&matcher);
}

static void receive_past_another_sender(uint64_t seed)
{
	tern_match_init(&matcher, seed);
	for (size_t i = 0; i < 2 * COUNT; i++) {
		messages[i] = (struct tern_arrived){ .tag = 7, .source = &senders[i / COUNT] };
		tern_match_add_arrived(&matcher, &messages[i]);
	}
	for (size_t i = COUNT; i < 3 * COUNT; i++) {
		struct tern_arrived *message = &messages[i % (2 * COUNT)];

		take_arrived((struct tern_posted){ .tag = 7,
						   .ignore = masks[i % TERN_COUNT_OF(masks)],
						   .source = message->source },
			     message);
	}
	expect_linear_matching();
}

Test(growth, receives_with_any_masks_skip_another_senders_messages)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++)
		receive_past_another_sender(seed);
}

static void arrive_past_another_sender(uint64_t seed)
{
	tern_match_init(&matcher, seed);
	for (size_t i = 0; i < 2 * COUNT; i++) {
		receives[i] = (struct tern_posted){ .tag = 7,
						    .ignore = masks[i % TERN_COUNT_OF(masks)],
						    .source = &senders[i / COUNT] };
		tern_match_add_posted(&matcher, &receives[i]);
	}
	for (size_t i = COUNT; i < 3 * COUNT; i++) {
		struct tern_posted *receive = &receives[i % (2 * COUNT)];

		cr_assert_eq(tern_match_find_posted(&matcher, receive->source, 7), receive);
		tern_match_remove_posted(&matcher, receive);
	}
	expect_linear_matching();
}

Test(growth, messages_skip_receives_with_any_masks_for_another_sender)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++)
		arrive_past_another_sender(seed);
}

Test(growth, masks_that_were_used_once_do_not_slow_exact_tags)
{
	tern_match_init(&matcher, 1);
	for (size_t i = 0; i < 2 * COUNT; i++) {
		messages[i] = (struct tern_arrived){ .tag = 1 + i / COUNT, .source = senders };
		tern_match_add_arrived(&matcher, &messages[i]);
	}
	for (uint64_t ignore = 1; ignore < 20; ignore++) {
		struct tern_posted wanted = { .tag = 64, .ignore = ignore };

		cr_assert_null(tern_match_find_arrived(&matcher, &wanted));
	}
	matcher.comparisons = 0;
	for (size_t i = COUNT; i < 3 * COUNT; i++) {
		struct tern_arrived *message = &messages[i % (2 * COUNT)];

		take_arrived((struct tern_posted){ .tag = message->tag }, message);
	}
	expect_linear_matching();
}

Test(growth, cancelling_the_newest_first_is_linear)
{
	static struct sim_op *sends[COUNT], *posted[COUNT];

	sim_open_running(2);
	for (size_t i = 0; i < COUNT; i++) {
		sends[i] = sim_offer(0, 1, 8);
		posted[i] = sim_expect(0, 8);
	}
	for (size_t i = COUNT; i--;) {
		sim_op_cancel(sends[i]);
		sim_op_cancel(posted[i]);
	}
	cr_assert_lt(sim_at(0)->engine->receive_contexts.steps, COUNT * STEPS_EACH);
	cr_assert_lt(sim_at(0)->engine->tx_op_contexts.steps, COUNT * STEPS_EACH);
	sim_close();
}

Test(growth, closing_a_region_meets_only_its_own_transfers)
{
	struct sim_transfer *reads[50];

	sim_open_running(2);
	sim_move(0, 1, 8, 1);
	for (size_t i = 0; i < TERN_COUNT_OF(reads); i++) {
		struct sim_post post = { .peer = sim_host(1), .len = SIM_MIB, .flags = FI_READ };

		reads[i] = sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE);
	}
	sim_run_for_bytes(SIM_MIB / 2);
	for (size_t i = 1; i < TERN_COUNT_OF(reads); i++) {
		struct sim_region *region = &reads[i]->ranges[0].region;
		const struct tern_list *uses = &region->base.uses;

		cr_assert(!tern_list_empty(uses) && uses->next == uses->prev);
		sim_region_close(region);
	}
	cr_assert_eq(sim_await(&reads[0]->op), 0);
	cr_assert_eq(sim_await(&reads[1]->op), FI_ECANCELED);
	sim_close();
}
