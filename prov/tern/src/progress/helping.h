/*
 * Keeps a whole domain going for an application that attends to only some of its lanes. Each lane's
 * progress thread would do that too, but only after a pause. A thread leaves alone the lanes that
 * another is driving, and never waits for a lock here.
 */
#pragma once
#include "progress/lane.h"

static inline bool tern_lane_has_siblings(const struct tern_lane *lane)
{
	return atomic_load_explicit(&lane->lanes->count, memory_order_relaxed) > 1;
}

/* Tells other threads that this one is driving the lane. */
void tern_helping_claim(struct tern_lane *lane);

/* A round by the application, with the lane's lock. True if anything arrived. */
static inline bool tern_lane_progress(struct tern_lane *lane)
{
	bool arrived = tern_poller_progress(&lane->poller);

	if (tern_unlikely(tern_lane_has_siblings(lane)))
		tern_helping_claim(lane);
	return arrived;
}

void tern_helping_take_turn(const struct tern_lane *own);

/* Call without a lock, after a round of one's own: makes one for the next other lane in turn. */
static inline void tern_lane_help_others(const struct tern_lane *own)
{
	if (tern_unlikely(tern_lane_has_siblings(own)))
		tern_helping_take_turn(own);
}

/*
 * For a blocking call that has nothing to do: a round for each other lane that has had traffic of
 * late, since what it waits for may come from there. True if anything arrived.
 */
bool tern_helping_serve_all(const struct tern_lane *own);

/* Call before sleeping: sends the other lanes' held posts, and leaves them to their threads. */
void tern_helping_hand_over(const struct tern_lane *own);
