#include "progress/lane.h"

#include <string.h>

/* The regions' lock is held for nanoseconds, and sleeping on it would cost microseconds. */
#define REGIONS_LOCK_SPINS 1000

static void set_regions_locked(struct tern_regions *regions, bool locked)
{
	struct tern_lock *lock =
		&tern_container_of(regions, struct tern_lanes, regions)->regions_lock;

	if (!locked) {
		tern_lock_release(lock);
		return;
	}
	for (int i = 0; i < REGIONS_LOCK_SPINS; i++)
		if (atomic_load_explicit(&lock->state, memory_order_relaxed) == TERN_LOCK_FREE &&
		    tern_lock_try(lock))
			return;
	tern_lock_take_fast(lock);
}

/* The new lane is locked, as the others are. */
static int open_lane(struct tern_lanes *lanes, bool has_thread)
{
	struct tern_lane *lane = aligned_alloc(_Alignof(struct tern_lane), sizeof(*lane));
	int ret;

	if (!lane)
		return -FI_ENOMEM;
	memset(lane, 0, sizeof(*lane));
	ret = tern_poller_init(&lane->poller, &lane->state.tasks, has_thread);
	if (ret) {
		free(lane);
		return ret;
	}
	tern_lock_init(&lane->lock);
	tern_lock_take_fast(&lane->lock);
	tern_domain_state_init(&lane->state, &lanes->regions);
	tern_list_init(&lane->members);
	lane->lanes = lanes;
	lane->index = lanes->count;
	if (lane->index)
		lanes->regions.set_locked = set_regions_locked;
	lanes->all[lane->index] = lane;
	lanes->count++;
	return 0;
}

int tern_lanes_init(struct tern_lanes *lanes, uint32_t limit, bool has_threads)
{
	int ret;

	lanes->count = 0;
	lanes->limit = has_threads ? limit : 1;
	tern_regions_init(&lanes->regions);
	tern_lock_init(&lanes->regions_lock);
	ret = open_lane(lanes, has_threads);
	if (!ret)
		tern_lanes_unlock(lanes);
	return ret;
}

void tern_lanes_fini(struct tern_lanes *lanes)
{
	for (uint32_t i = 0; i < lanes->count; i++)
		tern_thread_stop(&lanes->all[i]->thread);
	for (uint32_t i = 0; i < lanes->count; i++) {
		tern_domain_state_fini(&lanes->all[i]->state);
		tern_poller_fini(&lanes->all[i]->poller);
		free(lanes->all[i]);
	}
	tern_regions_fini(&lanes->regions);
}

void tern_lanes_lock(struct tern_lanes *lanes)
{
	tern_lock_take(&lanes->all[0]->lock);
	for (uint32_t i = 1; i < lanes->count; i++)
		tern_lock_take_fast(&lanes->all[i]->lock);
}

void tern_lanes_unlock(struct tern_lanes *lanes)
{
	for (uint32_t i = lanes->count; i--;)
		tern_lock_release(&lanes->all[i]->lock);
}

struct tern_lane *tern_lane_follow(const struct tern_lane_member *member, struct tern_lane *left)
{
	struct tern_lane *lane = left;

	do {
		tern_lock_release(&lane->lock);
		lane = tern_lane_of(member);
		tern_lock_take_fast(&lane->lock);
	} while (lane != tern_lane_of(member));
	return lane;
}

struct tern_lane *tern_lane_lock_within(const struct tern_lane_member *member, uint64_t timeout_ns)
{
	for (;;) {
		struct tern_lane *lane = tern_lane_of(member);

		if (!tern_lock_take_within(&lane->lock, timeout_ns))
			return NULL;
		if (lane == tern_lane_of(member))
			return lane;
		tern_lock_release(&lane->lock);
	}
}

static void enlist(struct tern_lane *lane, struct tern_lane_member *member)
{
	tern_list_append(&lane->members, &member->node);
	lane->anchored_count += member->anchored;
	member->lane = lane;
}

void tern_lane_enter(struct tern_lane *lane, struct tern_lane_member *member,
		     void (*moved)(struct tern_lane_member *member, struct tern_lane *from))
{
	member->anchored = false;
	member->moved = moved;
	enlist(lane, member);
}

void tern_lane_leave(struct tern_lane_member *member)
{
	tern_list_remove(&member->node);
	tern_lane_of(member)->anchored_count -= member->anchored;
}

static void move(struct tern_lane_member *member, struct tern_lane *to)
{
	struct tern_lane *from = tern_lane_of(member);

	tern_lane_leave(member);
	enlist(to, member);
	member->moved(member, from);
}

static bool merge(struct tern_lane *from, struct tern_lane *to)
{
	if (!tern_poller_reserve(&to->poller, from->poller.count))
		return false;
	while (!tern_list_empty(&from->members))
		move(tern_list_first(&from->members, struct tern_lane_member, node), to);
	from->merged = true;
	tern_tasks_move_all(&from->state.tasks, &to->state.tasks);
	tern_poller_run_tasks(&to->poller);
	return true;
}

static struct tern_lane *least_used(struct tern_lanes *lanes)
{
	struct tern_lane *best = lanes->all[0];

	for (uint32_t i = 1; i < lanes->count; i++) {
		struct tern_lane *lane = lanes->all[i];

		lane->merged = lane->merged && tern_domain_state_in_use(&lane->state);
		if (!lane->merged && lane->anchored_count < best->anchored_count)
			best = lane;
	}
	/* If no lane can be opened, sharing one still works. */
	if (best->anchored_count && lanes->count < lanes->limit && !open_lane(lanes, true))
		best = lanes->all[lanes->count - 1];
	return best;
}

static struct tern_lane *choose(struct tern_lanes *lanes, struct tern_lane_member *const *members,
				size_t count)
{
	struct tern_lane *first = NULL;

	for (size_t i = 0; i < count; i++)
		if (members[i]->anchored &&
		    (!first || tern_lane_of(members[i])->index < first->index))
			first = tern_lane_of(members[i]);
	return first ? first : least_used(lanes);
}

int tern_lanes_unite(struct tern_lanes *lanes, struct tern_lane_member *const *members,
		     size_t count, bool in_first)
{
	struct tern_lane *lane = in_first ? lanes->all[0] : choose(lanes, members, count);
	int ret = lane->poller.has_thread
			  ? tern_thread_start(&lane->thread, &lane->lock, &lane->poller)
			  : 0;

	if (ret)
		return ret;
	for (size_t i = 0; i < count; i++) {
		struct tern_lane_member *member = members[i];

		if (!member->anchored) {
			if (tern_lane_of(member) != lane)
				move(member, lane);
			lane->anchored_count++;
			member->anchored = true;
		} else if (tern_lane_of(member) != lane && !merge(tern_lane_of(member), lane)) {
			return -FI_ENOMEM;
		}
	}
	return 0;
}
