/* The state machine of waiting, with no thread, descriptor or clock. */
#include "progress/waiting.h"

#include <criterion/criterion.h>

#define START_NS TERN_SECOND
#define LONG_NS (TERN_TICKING_NS + 1)

static struct tern_waiting waiting;

/* The thread's turn in a domain where nothing arrives. Gives the timeout of its sleep. */
static uint64_t thread_turn(uint64_t now_ns, bool sent_posts)
{
	cr_assert(tern_waiting_on_thread_turn(&waiting));
	tern_waiting_on_round_end(&waiting, now_ns, false);
	tern_waiting_on_thread_round(&waiting, now_ns, sent_posts);
	tern_waiting_on_armed(&waiting);
	return tern_waiting_on_thread_sleep(&waiting, now_ns);
}

Test(waiting, polling_keeps_the_thread_away_for_one_action_a_millisecond)
{
	int postponements = 0;

	for (uint64_t now_ns = START_NS; now_ns < START_NS + 100 * TERN_MS; now_ns += TERN_US) {
		postponements +=
			tern_waiting_on_app_round(&waiting, now_ns) == TERN_POSTPONE_TAKEOVER;
		cr_assert(waiting.takeover_ns >= now_ns + TERN_TAKEOVER_MIN_NS &&
			  waiting.takeover_ns <= now_ns + TERN_TAKEOVER_MAX_NS);
		cr_assert_eq(tern_waiting_on_round_end(&waiting, now_ns, true), 0);
		cr_assert_eq(tern_waiting_on_work(&waiting), 0);
	}
	cr_assert(postponements > 50 && postponements <= 100);
}

Test(waiting, the_threads_own_round_does_not_postpone_it)
{
	thread_turn(START_NS, false);
	cr_assert_eq(tern_waiting_on_app_round(&waiting, START_NS - TERN_US), 0);
	cr_assert_eq(tern_waiting_on_app_round(&waiting, START_NS + 1), TERN_POSTPONE_TAKEOVER);
}

Test(waiting, the_thread_ticks_after_traffic_and_then_sleeps)
{
	cr_assert_eq(thread_turn(START_NS, true), TERN_TICK_NS);
	cr_assert_eq(thread_turn(START_NS + TERN_TICKING_NS, false), TERN_TICK_NS);
	cr_assert_eq(thread_turn(START_NS + LONG_NS, false), TERN_NEVER);

	cr_assert_eq(tern_waiting_on_round_end(&waiting, 2 * START_NS, true), TERN_WAKE_THREAD);
	cr_assert_eq(thread_turn(2 * START_NS + TERN_TICKING_NS, false), TERN_TICK_NS);
	cr_assert_eq(thread_turn(2 * START_NS + LONG_NS, false), TERN_NEVER);
}

Test(waiting, links_are_unwatched_only_after_many_rounds_and_some_time)
{
	uint64_t now_ns = START_NS;

	/* The second pass starts before the first would have ended, and counts afresh. */
	for (int pass = 0; pass < 2; pass++) {
		tern_waiting_on_armed(&waiting);
		for (int i = 0; i < TERN_UNWATCH_ROUNDS; i++) {
			now_ns += TERN_SECOND;
			cr_assert_eq(tern_waiting_on_round_end(&waiting, now_ns, false), 0);
		}
		now_ns += TERN_UNWATCH_NS;
		cr_assert_eq(tern_waiting_on_round_end(&waiting, now_ns, false), 0);
	}
	cr_assert_eq(tern_waiting_on_round_end(&waiting, now_ns + 1, false), TERN_UNWATCH_LINKS);
	cr_assert_eq(tern_waiting_on_round_end(&waiting, now_ns + 2, false), 0);
}

/* The machine, and what would be true around it if its actions were carried out. */
struct model {
	struct tern_waiting waiting;
	uint64_t now_ns;
	bool armed, holds_posts;
	bool thread_sleeps_on_poller, thread_sleeps_on_nothing; /* both without a timeout */
	bool fd_armed;
	int calls_awake, calls_asleep;
};

enum event {
	POST,
	POLL_NOTHING,
	POLL_ARRIVAL,
	POLL_FOR_LONG,
	CALL_BLOCKS,
	CALL_SLEEPS,
	CALL_WAKES,
	CALL_RETURNS,
	FD_ARMS_OR_FIRES,
	THREAD_TURN,
	EVENTS
};

static void arm(struct model *model)
{
	tern_waiting_on_armed(&model->waiting);
	model->armed = true;
}

/* False for a wakeup of a thread that needs none. */
static bool carry_out(struct model *model, unsigned int actions)
{
	bool thread_slept = model->thread_sleeps_on_poller || model->thread_sleeps_on_nothing;

	if (actions & TERN_WAKE_THREAD)
		model->thread_sleeps_on_poller = model->thread_sleeps_on_nothing = false;
	if (actions & TERN_REARM)
		arm(model);
	if (actions & TERN_UNWATCH_LINKS)
		model->armed = false;
	return thread_slept || !(actions & TERN_WAKE_THREAD);
}

static bool make_round(struct model *model, bool arrived)
{
	model->armed = model->holds_posts = false;
	return carry_out(model, tern_waiting_on_round_end(&model->waiting, model->now_ns, arrived));
}

static bool run_thread(struct model *model)
{
	bool had_posts = model->holds_posts, ok;

	model->thread_sleeps_on_poller = false;
	model->thread_sleeps_on_nothing = !tern_waiting_on_thread_turn(&model->waiting);
	if (model->thread_sleeps_on_nothing)
		return true;
	ok = make_round(model, false);
	tern_waiting_on_thread_round(&model->waiting, model->now_ns, had_posts);
	arm(model);
	model->thread_sleeps_on_poller =
		tern_waiting_on_thread_sleep(&model->waiting, model->now_ns) == TERN_NEVER;
	return ok;
}

static bool fall_asleep(struct model *model)
{
	bool ok = make_round(model, false);

	arm(model);
	tern_waiting_on_sleep(&model->waiting);
	return ok;
}

static bool can_happen(const struct model *model, enum event event)
{
	if (event == CALL_SLEEPS || event == CALL_RETURNS)
		return model->calls_awake;
	return event != CALL_WAKES || model->calls_asleep;
}

static bool apply(struct model *model, enum event event)
{
	bool ok = true;

	switch (event) {
	case POST:
		model->armed = false;
		model->holds_posts = true;
		return carry_out(model, tern_waiting_on_work(&model->waiting));
	case POLL_NOTHING:
	case POLL_ARRIVAL:
		return make_round(model, event == POLL_ARRIVAL);
	case POLL_FOR_LONG:
		for (int i = 0; i <= TERN_UNWATCH_ROUNDS; i++) {
			model->now_ns += LONG_NS;
			ok &= make_round(model, false);
		}
		return ok;
	case CALL_BLOCKS:
		model->calls_awake++;
		tern_waiting_on_block(&model->waiting);
		return true;
	case CALL_SLEEPS:
		model->calls_awake--;
		model->calls_asleep++;
		return fall_asleep(model);
	case CALL_WAKES:
		model->calls_asleep--;
		model->calls_awake++;
		tern_waiting_on_wake(&model->waiting);
		return true;
	case CALL_RETURNS:
		model->calls_awake--;
		return carry_out(model, tern_waiting_on_unblock(&model->waiting));
	case FD_ARMS_OR_FIRES:
		model->fd_armed = !model->fd_armed;
		if (model->fd_armed)
			return fall_asleep(model);
		tern_waiting_on_wake(&model->waiting);
		return true;
	default:
		return run_thread(model);
	}
}

/* What is wrong with the model's state, or NULL. */
static const char *fault_of(const struct model *model)
{
	if ((model->calls_asleep || model->fd_armed || model->thread_sleeps_on_poller) &&
	    !model->armed)
		return "someone sleeps on a descriptor that is not armed";
	if (model->thread_sleeps_on_nothing && !model->calls_awake && !model->calls_asleep)
		return "the thread is parked, and no blocking call drives progress";
	if (model->holds_posts && model->thread_sleeps_on_poller)
		return "posts are held, and the thread does not tick";
	return NULL;
}

#define DEPTH 7

/* Tries every order of events up to DEPTH, and gives their number. path has a digit for each. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static long explore(const struct model *from, char *path, int depth)
{
	long count = 0;

	for (enum event event = 0; event < EVENTS && depth < DEPTH; event++) {
		struct model model = *from;
		const char *fault;

		if (!can_happen(&model, event))
			continue;
		path[depth] = (char)('0' + event);
		fault = apply(&model, event) ? fault_of(&model) : "the thread was woken needlessly";
		if (fault)
			cr_assert_fail("after events %.*s, %s", depth + 1, path, fault);
		count += 1 + explore(&model, path, depth + 1);
	}
	return count;
}

Test(waiting, no_order_of_events_loses_a_wakeup_or_strands_a_post)
{
	char path[DEPTH];

	cr_assert_gt(explore(&(struct model){ .now_ns = START_NS }, path, 0), 1000000);
}
