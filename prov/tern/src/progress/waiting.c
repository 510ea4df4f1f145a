#include "progress/waiting.h"

static unsigned int wake_thread_if(struct tern_waiting *waiting, enum tern_thread_state state)
{
	if (tern_likely(waiting->thread != state))
		return 0;
	waiting->thread = TERN_THREAD_TICKING;
	return TERN_WAKE_THREAD;
}

/*
 * Moving the takeover costs a system call, so it moves only when it is near: about once a
 * millisecond. That is a tenth of the cost of a thread that wakes as often on the same core.
 */
unsigned int tern_waiting_on_app_round(struct tern_waiting *waiting, uint64_t round_ns)
{
	if (tern_likely(round_ns + TERN_TAKEOVER_MIN_NS <= waiting->takeover_ns) ||
	    round_ns <= waiting->thread_round_ns)
		return 0;
	waiting->takeover_ns = round_ns + TERN_TAKEOVER_MAX_NS;
	return TERN_POSTPONE_TAKEOVER;
}

unsigned int tern_waiting_on_app_gone(struct tern_waiting *waiting)
{
	if (!waiting->takeover_ns)
		return 0;
	waiting->takeover_ns = 0;
	return TERN_POSTPONE_TAKEOVER;
}

static unsigned int count_round_awake(struct tern_waiting *waiting, uint64_t now_ns)
{
	if (waiting->rounds_awake < TERN_UNWATCH_ROUNDS) {
		waiting->rounds_awake++;
		waiting->unwatch_ns = now_ns + TERN_UNWATCH_NS;
	}
	if (now_ns <= waiting->unwatch_ns)
		return 0;
	waiting->links = TERN_LINKS_UNWATCHED;
	return TERN_UNWATCH_LINKS;
}

unsigned int tern_waiting_on_round_end(struct tern_waiting *waiting, uint64_t now_ns, bool arrived)
{
	unsigned int actions = 0;

	if (arrived) {
		waiting->traffic_ns = now_ns;
		actions = wake_thread_if(waiting, TERN_THREAD_ASLEEP);
	}
	if (tern_likely(waiting->links == TERN_LINKS_UNWATCHED))
		return actions;
	if (waiting->sleepers || waiting->thread == TERN_THREAD_ASLEEP)
		return actions | TERN_REARM;
	return actions | count_round_awake(waiting, now_ns);
}

/* The thread is woken to tick, and not just rearmed, so that later posts cost no system call. */
unsigned int tern_waiting_on_work(struct tern_waiting *waiting)
{
	return wake_thread_if(waiting, TERN_THREAD_ASLEEP) | (waiting->sleepers ? TERN_REARM : 0);
}

void tern_waiting_on_armed(struct tern_waiting *waiting)
{
	waiting->links = TERN_LINKS_WATCHED;
	waiting->rounds_awake = 0;
}

void tern_waiting_on_sleep(struct tern_waiting *waiting)
{
	waiting->sleepers++;
}

void tern_waiting_on_wake(struct tern_waiting *waiting)
{
	waiting->sleepers--;
}

void tern_waiting_on_block(struct tern_waiting *waiting)
{
	waiting->blocking_calls++;
}

unsigned int tern_waiting_on_unblock(struct tern_waiting *waiting)
{
	return --waiting->blocking_calls ? 0 : wake_thread_if(waiting, TERN_THREAD_PARKED);
}

bool tern_waiting_on_thread_turn(struct tern_waiting *waiting)
{
	waiting->thread = waiting->blocking_calls ? TERN_THREAD_PARKED : TERN_THREAD_TICKING;
	return waiting->thread == TERN_THREAD_TICKING;
}

void tern_waiting_on_thread_round(struct tern_waiting *waiting, uint64_t now_ns, bool sent_posts)
{
	waiting->thread_round_ns = now_ns;
	if (sent_posts)
		waiting->traffic_ns = now_ns;
}

uint64_t tern_waiting_on_thread_sleep(struct tern_waiting *waiting, uint64_t now_ns)
{
	if (now_ns - waiting->traffic_ns <= TERN_TICKING_NS)
		return TERN_TICK_NS;
	waiting->thread = TERN_THREAD_ASLEEP;
	return TERN_NEVER;
}
