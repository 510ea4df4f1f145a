/*
 * Lanes let a domain's endpoints run at once. A lane has a lock, a poller, pools and a progress
 * thread. Objects that touch each other, such as an endpoint and its queues and counters, are
 * members of one lane, and its lock guards them all.
 *
 * What lanes share (address vectors, regions, and who is in which lane) is read under any one
 * lane's lock, and changed under all of them. Locks are taken in the order of the lanes.
 */
#pragma once
#include "progress/thread.h"

#define TERN_LANES_MAX 256

/* Two cache lines, since processors fetch them in pairs. */
#define TERN_LANE_ALIGNMENT 128

/* Who makes a lane's rounds; see helping.h. Other threads read it often, so it has its own lines.
 */
struct tern_lane_driver {
	_Alignas(TERN_LANE_ALIGNMENT) _Atomic uintptr_t thread;
	_Atomic uint64_t until_ns;
};

struct tern_lane {
	struct tern_lane_driver driver;
	struct tern_lock lock;
	struct tern_poller poller;
	struct tern_domain_state state;
	struct tern_thread thread;
	struct tern_lanes *lanes;
	uint32_t index;
	struct tern_list members;
	uint32_t anchored_count;
	/* Merged into another lane, whose lock guards its pools for as long as they are in use. */
	bool merged;
	struct tern_cause last_death; /* to explain a counter's errors, which have no cause */
};

/* A domain's. Lanes open on demand, and last as long as it does. */
struct tern_lanes {
	struct tern_lane *all[TERN_LANES_MAX];
	_Atomic uint32_t count;
	uint32_t limit;
	struct tern_regions regions;
	struct tern_lock regions_lock; /* taken after a lane's */
};

/* It starts in the first lane, and is anchored once it has been united with anything. */
struct tern_lane_member {
	struct tern_lane *_Atomic lane; /* changes only under all locks */
	atomic_bool anchored;
	struct tern_list node;
	/* Called under all locks, once lane is the new one. */
	void (*moved)(struct tern_lane_member *member, struct tern_lane *from);
};

/* More than one lane needs progress threads. 0 or a logged -FI_E*. */
int tern_lanes_init(struct tern_lanes *lanes, uint32_t limit, bool has_threads);

/* Call without a lock and with cancellation disabled, once there are no members. */
void tern_lanes_fini(struct tern_lanes *lanes);

/* These take and release every lane's lock. The holder is safe from pthread_cancel. */
void tern_lanes_lock(struct tern_lanes *lanes);
void tern_lanes_unlock(struct tern_lanes *lanes);

/* Both need the lane's lock. */
void tern_lane_enter(struct tern_lane *lane, struct tern_lane_member *member,
		     void (*moved)(struct tern_lane_member *member, struct tern_lane *from));
void tern_lane_leave(struct tern_lane_member *member);

/*
 * Anchors the members in one lane, and starts its thread. That is the first lane if in_first, or
 * else one in which any of them is anchored, or else the least used. The other lanes in which they
 * are anchored are merged into it. The first lane is never merged into another. Needs all locks.
 * Returns 0, or -FI_E* with only some of them moved.
 */
int tern_lanes_unite(struct tern_lanes *lanes, struct tern_lane_member *const *members,
		     size_t count, bool in_first);

/* Stable while the caller holds that lane's lock. */
static inline struct tern_lane *tern_lane_of(const struct tern_lane_member *member)
{
	return atomic_load_explicit(&member->lane, memory_order_acquire);
}

/* Gives back the lock of a lane that the member has just left, and takes its new lane's. */
__attribute__((cold)) struct tern_lane *tern_lane_follow(const struct tern_lane_member *member,
							 struct tern_lane *left);

/* These lock the member's lane and return it, like the tern_lock_take* of the same suffix. */
static TERN_HOT_INLINE struct tern_lane *tern_lane_lock_fast(const struct tern_lane_member *member)
{
	struct tern_lane *lane = tern_lane_of(member);

	tern_lock_take_fast(&lane->lock);
	return tern_likely(lane == tern_lane_of(member)) ? lane : tern_lane_follow(member, lane);
}

static inline struct tern_lane *tern_lane_lock(const struct tern_lane_member *member)
{
	struct tern_lane *lane = tern_lane_lock_fast(member);

	tern_lock_defer_cancel(&lane->lock);
	return lane;
}

static inline struct tern_lane *tern_lane_lock_fairly(const struct tern_lane_member *member)
{
	tern_lock_yield_to_waiters(&tern_lane_of(member)->lock);
	return tern_lane_lock(member);
}

/* NULL if it has given up. */
struct tern_lane *tern_lane_lock_within(const struct tern_lane_member *member, uint64_t timeout_ns);

static inline void tern_lane_unlock(const struct tern_lane_member *member)
{
	tern_lock_release(&tern_lane_of(member)->lock);
}
