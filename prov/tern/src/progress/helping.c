#include "progress/helping.h"

/* Stands for a driver that we do not know: whoever had the lock, or has blocked. */
#define SOMEONE ((uintptr_t)1)

/* Its address tells this thread from others. */
static _Thread_local uint32_t next_turn;

static uintptr_t this_thread(void)
{
	return (uintptr_t)&next_turn;
}

/* It writes only what has changed, so that readers keep their copy of the line. */
static void set_driver(struct tern_lane *lane, uintptr_t driver, uint64_t until_ns)
{
	if (atomic_load_explicit(&lane->driver.thread, memory_order_relaxed) != driver)
		atomic_store_explicit(&lane->driver.thread, driver, memory_order_relaxed);
	if (atomic_load_explicit(&lane->driver.until_ns, memory_order_relaxed) != until_ns)
		atomic_store_explicit(&lane->driver.until_ns, until_ns, memory_order_relaxed);
}

/* The time of the progress thread's takeover moves about once a millisecond. */
void tern_helping_claim(struct tern_lane *lane)
{
	set_driver(lane, this_thread(), lane->poller.waiting.takeover_ns);
}

/* Takes the lock of a lane that no other thread drives. *now_ns is 0 until the clock is needed. */
static bool try_to_enter(struct tern_lane *lane, uint64_t *now_ns)
{
	if (atomic_load_explicit(&lane->driver.thread, memory_order_relaxed) != this_thread()) {
		if (!*now_ns)
			*now_ns = tern_clock_ns();
		if (*now_ns < atomic_load_explicit(&lane->driver.until_ns, memory_order_relaxed))
			return false;
	}
	if (!tern_lock_wanted(&lane->lock) && tern_lock_try(&lane->lock)) {
		if (!lane->poller.waiting.blocking_calls)
			return true;
		tern_lock_release(&lane->lock);
	}
	set_driver(lane, SOMEONE, tern_clock_ns() + TERN_TAKEOVER_MIN_NS);
	return false;
}

void tern_helping_take_turn(const struct tern_lane *own)
{
	const struct tern_lanes *lanes = own->lanes;
	uint32_t count = lanes->count;
	uint64_t now_ns = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct tern_lane *lane = lanes->all[next_turn++ % count];
		bool has_endpoints;

		if (lane == own || !try_to_enter(lane, &now_ns))
			continue;
		has_endpoints = lane->poller.count;
		if (has_endpoints)
			tern_lane_progress(lane);
		else
			set_driver(lane, SOMEONE, tern_clock_ns() + TERN_TAKEOVER_MAX_NS);
		tern_lock_release(&lane->lock);
		if (has_endpoints)
			return;
	}
}

bool tern_helping_serve_all(const struct tern_lane *own)
{
	const struct tern_lanes *lanes = own->lanes;
	uint32_t count = lanes->count;
	bool arrived = false;
	uint64_t now_ns = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct tern_lane *lane = lanes->all[i];

		if (lane == own || !try_to_enter(lane, &now_ns))
			continue;
		if (lane->poller.count && lane->poller.waiting.thread != TERN_THREAD_ASLEEP &&
		    tern_lane_progress(lane)) {
			/* Or else its thread would have to be woken to send them. */
			tern_poller_send_acks(&lane->poller);
			arrived = true;
		}
		tern_lock_release(&lane->lock);
	}
	return arrived;
}

void tern_helping_hand_over(const struct tern_lane *own)
{
	const struct tern_lanes *lanes = own->lanes;
	uint32_t count = lanes->count;
	uint64_t now_ns = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct tern_lane *lane = lanes->all[i];

		if (lane == own || !try_to_enter(lane, &now_ns))
			continue;
		tern_poller_leave(&lane->poller);
		set_driver(lane, SOMEONE, 0);
		tern_lock_release(&lane->lock);
	}
}
