#include "ops/membership.h"

#include "ops/group_state.h"
#include "ops/peer.h"
#include "ops/rx_msg.h"
#include "ops/tx_op.h"

/* A LEFT's payload: the first collective that fails (8); a rank, a cause's kind and detail (4
 * each). */
#define LEFT_SIZE 20

/* How often this endpoint has joined with one identity. It outlives those groups. */
struct membership {
	struct tern_hash_node node;
	struct membership *next;
	uint64_t identity;
	uint32_t joins;
};

/* An engine has this from its first join on. */
struct tern_groups {
	struct tern_list all;
	struct tern_hash by_tag, neighbours, memberships;
	struct membership *newest;
};

static uint32_t hash_of(const struct tern_engine *engine, uint64_t key, const void *peer)
{
	return tern_hash_pair(key, (uintptr_t)peer, engine->config.seed);
}

static struct tern_group *group_at(struct tern_list *link)
{
	return tern_container_of(link, struct tern_group, link);
}

static struct tern_neighbour *neighbour_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_neighbour, link);
}

static struct membership *find_membership(const struct tern_engine *engine, uint64_t identity)
{
	if (!engine->groups)
		return NULL;
	tern_hash_for_each(link, &engine->groups->memberships, hash_of(engine, identity, NULL)) {
		struct membership *each = tern_container_of(link, struct membership, node.link);

		if (each->identity == identity)
			return each;
	}
	return NULL;
}

static struct tern_group *find_group(const struct tern_engine *engine, uint64_t tag)
{
	if (!engine->groups)
		return NULL;
	tern_hash_for_each(link, &engine->groups->by_tag, hash_of(engine, tag, NULL)) {
		struct tern_group *each = tern_container_of(link, struct tern_group, node.link);

		if (each->tag == tag)
			return each;
	}
	return NULL;
}

static bool open_groups(struct tern_engine *engine)
{
	struct tern_groups *groups = engine->groups = calloc(1, sizeof(*groups));

	if (!groups)
		return false;
	tern_list_init(&groups->all);
	tern_hash_init(&groups->by_tag);
	tern_hash_init(&groups->neighbours);
	tern_hash_init(&groups->memberships);
	return true;
}

static int add_membership(struct tern_engine *engine, uint64_t identity, struct membership **added)
{
	struct tern_groups *groups = engine->groups;

	if (groups->memberships.count >= TERN_MEMBERSHIPS_LIMIT)
		return -FI_ENOSPC;
	*added = malloc(sizeof(**added));
	if (!*added)
		return -FI_ENOMEM;
	**added = (struct membership){ .next = groups->newest, .identity = identity };
	groups->newest = *added;
	tern_hash_insert(&groups->memberships, &(*added)->node, hash_of(engine, identity, NULL));
	return 0;
}

int tern_membership_add(struct tern_group *group)
{
	struct tern_engine *engine = group->engine;
	uint64_t identity = group->config.identity;
	struct membership *membership = find_membership(engine, identity);
	int ret;

	if (!engine->groups && !open_groups(engine))
		return -FI_ENOMEM;
	if (!membership && (ret = add_membership(engine, identity, &membership)))
		return ret;
	group->generation = membership->joins;
	group->tag = identity + group->generation;
	/* A peer's watch that came before the join was dropped, so these must be told unasked. */
	for (uint32_t d = 1; d < group->config.size; d *= 2) {
		struct tern_neighbour *unused;

		ret = tern_neighbour_at(group, (group->config.rank + d) % group->config.size,
					&unused);
		if (ret)
			return ret == -FI_EAGAIN ? -FI_ENOMEM : ret;
	}
	membership->joins++;
	tern_list_append(&engine->groups->all, &group->link);
	tern_hash_insert(&engine->groups->by_tag, &group->node, hash_of(engine, group->tag, NULL));
	return 0;
}

void tern_membership_remove(struct tern_group *group)
{
	struct tern_groups *groups = group->engine->groups;

	while (!tern_list_empty(&group->neighbours)) {
		struct tern_neighbour *neighbour =
			neighbour_of(tern_list_shift(&group->neighbours));

		if (neighbour->watch)
			tern_tx_op_abandon(neighbour->watch);
		tern_hash_remove(&groups->neighbours, &neighbour->node);
		tern_peer_release(group->engine, neighbour->peer);
		free(neighbour);
	}
	if (!tern_list_empty(&group->link))
		tern_hash_remove(&groups->by_tag, &group->node);
	tern_list_remove(&group->link);
}

static struct tern_neighbour *find_neighbour(const struct tern_group *group,
					     const struct tern_peer *peer)
{
	const struct tern_engine *engine = group->engine;

	tern_hash_for_each(link, &engine->groups->neighbours, hash_of(engine, group->tag, peer)) {
		struct tern_neighbour *each =
			tern_container_of(link, struct tern_neighbour, node.link);

		if (each->group == group && each->peer == peer)
			return each;
	}
	return NULL;
}

static void mark_gone(struct tern_neighbour *neighbour, const struct tern_cause *cause)
{
	if (neighbour->gone.kind == TERN_CAUSE_NONE)
		neighbour->gone = *cause;
	tern_group_wake(neighbour->group);
}

static void on_watch_ended(struct tern_observer *observer, const struct tern_completion *completion)
{
	struct tern_neighbour *neighbour =
		tern_container_of(observer, struct tern_neighbour, watch_observer);

	neighbour->watch = NULL;
	neighbour->met |= !completion->err;
	if (completion->err)
		mark_gone(neighbour, &completion->cause);
	else
		tern_group_wake(neighbour->group);
}

/* NULL without memory. */
static struct tern_neighbour *get_neighbour(struct tern_group *group, struct tern_peer *peer)
{
	struct tern_engine *engine = group->engine;
	struct tern_neighbour *neighbour = find_neighbour(group, peer);

	if (neighbour || !(neighbour = malloc(sizeof(*neighbour))))
		return neighbour;
	*neighbour = (struct tern_neighbour){
		.group = group,
		.peer = peer,
		.watch_observer = { .ended = on_watch_ended, .silent = true },
	};
	tern_peer_hold(peer);
	group->neighbour_count++;
	tern_list_append(&group->neighbours, &neighbour->link);
	tern_hash_insert(&engine->groups->neighbours, &neighbour->node,
			 hash_of(engine, group->tag, peer));
	return neighbour;
}

int tern_neighbour_at(struct tern_group *group, uint32_t rank, struct tern_neighbour **found)
{
	const struct tern_directory *directory = group->engine->config.directory;
	const struct tern_member *member = &group->members[rank];
	int ret = tern_peer_resolve(group->engine, member->index);
	struct tern_addr name;

	if (ret)
		return ret;
	/* The index may have been removed, and given to another address. */
	if (!directory->lookup(directory, member->index, &name) ||
	    memcmp(&name, &member->name, sizeof(name)) != 0)
		return -FI_EINVAL;
	*found = get_neighbour(group, group->engine->recent);
	return *found ? 0 : -FI_EAGAIN;
}

struct tern_active_peer *tern_neighbour_watch(struct tern_neighbour *neighbour)
{
	struct tern_group *group = neighbour->group;
	struct tern_active_peer *active = tern_peer_activate(group->engine, neighbour->peer);
	uint8_t wanted = group->number ? TERN_GROUP_WATCH : TERN_GROUP_WATCH_JOINING;
	struct tern_request request = { .tag = group->tag,
					.data = tern_group_data(group->generation, wanted),
					.observer = &neighbour->watch_observer };

	if (!active || neighbour->watch ||
	    (neighbour->watching == wanted &&
	     tern_peer_has_status(group->engine, neighbour->peer, TERN_CHANNEL_CONNECTED)))
		return active;
	if (!tern_request_collective(active, &request, true, &neighbour->watch))
		return NULL;
	neighbour->watching = wanted;
	return active;
}

static void ignore_end(struct tern_observer *observer, const struct tern_completion *completion)
{
}

/* payload is LEFT_SIZE bytes, or NULL for a group that we do not know. */
static bool send_left(struct tern_active_peer *active, uint64_t tag, uint32_t generation,
		      uint8_t *payload)
{
	static struct tern_observer nobody = { .ended = ignore_end, .silent = true };
	struct tern_request request = { .iov = &(struct iovec){ payload, LEFT_SIZE },
					.iov_count = payload != NULL,
					.tag = tag,
					.data = tern_group_data(generation, TERN_GROUP_LEFT),
					.observer = &nobody };
	struct tern_tx_op *unused;

	return active && tern_request_collective(active, &request, true, &unused);
}

/* Blames the member that our own failure blames, or else ourselves. */
static void write_reason(const struct tern_group *group, uint8_t *at)
{
	const struct tern_directory *directory = group->engine->config.directory;
	uint32_t rank = group->config.size;
	bool ours;

	if (group->cause.kind != TERN_CAUSE_NONE)
		rank = tern_group_rank_of(group, directory->reverse(directory, &group->cause.peer));
	ours = rank == group->config.size;
	tern_put(&at, group->number, 8);
	tern_put(&at, ours ? group->config.rank : rank, 4);
	tern_put(&at, ours ? TERN_CAUSE_MEMBER_LEFT : group->cause.kind, 4);
	tern_put(&at, group->cause.detail, 4);
}

static void drop_messages(struct tern_engine *engine, uint64_t tag)
{
	struct tern_posted any_source = { .tag = tag };
	struct tern_unexpected *message;

	while ((message = tern_unexpected_find(engine, TERN_SPACE_COLLECTIVE, &any_source)))
		tern_unexpected_deliver(engine, message, NULL);
}

bool tern_membership_leave(struct tern_group *group)
{
	struct tern_engine *engine = group->engine;
	uint8_t reason[LEFT_SIZE];

	/* The endpoint's goodbye says the same. */
	if (engine->closing)
		return true;
	drop_messages(engine, group->tag);
	write_reason(group, reason);
	tern_list_for_each(link, &group->neighbours) {
		struct tern_neighbour *neighbour = neighbour_of(link);

		/* One that we gave up on may have come back, and be watching us. */
		if (neighbour->told || (neighbour->gone.kind != TERN_CAUSE_NONE && !neighbour->met))
			continue;
		if (!send_left(tern_peer_activate(engine, neighbour->peer), group->tag,
			       group->generation, reason))
			return false;
		neighbour->told = true;
	}
	return true;
}

static bool has_member(const struct tern_group *group, const struct tern_addr *name)
{
	for (uint32_t rank = 0; rank < group->config.size; rank++)
		if (!memcmp(&group->members[rank].name, name, sizeof(*name)))
			return true;
	return false;
}

static enum tern_verdict on_left(struct tern_group *group, struct tern_active_peer *active,
				 const struct tern_record *record)
{
	struct tern_cause cause =
		tern_peer_cause(group->engine, active->peer, TERN_CAUSE_MEMBER_LEFT);
	struct tern_neighbour *neighbour = find_neighbour(group, active->peer);
	const uint8_t *at = record->payload;

	if (!neighbour && !has_member(group, &cause.peer))
		return TERN_REJECTED;
	if (record->len >= LEFT_SIZE) {
		uint64_t number = tern_get(&at, 8);
		uint32_t rank = tern_get(&at, 4);
		struct tern_cause first = { .kind = tern_get(&at, 4) };

		first.detail = tern_get(&at, 4);
		/* A later release may know more causes. */
		if (rank < group->config.size && first.kind != TERN_CAUSE_NONE &&
		    first.kind != TERN_CAUSE_UNKNOWN_SOURCE && first.kind < TERN_CAUSE_COUNT) {
			first.peer = group->members[rank].name;
			cause = first;
		}
		tern_group_fail_from(group, number, 0, &cause);
	}
	if (neighbour)
		mark_gone(neighbour, &cause);
	return TERN_TAKEN;
}

static enum tern_verdict on_watch(struct tern_group *group, struct tern_active_peer *active)
{
	struct tern_neighbour *neighbour;

	if (group->neighbour_count >= group->config.size && !find_neighbour(group, active->peer))
		return TERN_REJECTED;
	neighbour = get_neighbour(group, active->peer);
	if (!neighbour)
		return TERN_LATER;
	neighbour->met = true;
	return TERN_TAKEN;
}

/* Answers a watch on a group that we have left, or have never been in. */
static enum tern_verdict refuse_watch(const struct tern_group *group,
				      struct tern_active_peer *active,
				      const struct tern_record *record)
{
	uint8_t reason[LEFT_SIZE];

	if (group)
		write_reason(group, reason);
	return send_left(active, record->tag, record->data >> 32, group ? reason : NULL)
		       ? TERN_TAKEN
		       : TERN_LATER;
}

/* Whether a message of a group that we are not in is for a join that we have yet to make. */
static bool is_early(const struct tern_engine *engine, const struct tern_record *record)
{
	uint32_t message = record->data & TERN_GROUP_MESSAGE_MASK, generation = record->data >> 32;
	const struct membership *membership = find_membership(engine, record->tag - generation);

	return (message == TERN_GROUP_JOIN || message == TERN_GROUP_WATCH_JOINING) &&
	       (!membership || generation >= membership->joins);
}

enum tern_verdict tern_membership_on_record(struct tern_active_peer *active,
					    const struct tern_record *record)
{
	struct tern_engine *engine = active->engine;
	uint32_t message = record->data & TERN_GROUP_MESSAGE_MASK;
	struct tern_group *group = find_group(engine, record->tag);
	bool over = group ? group->left : !is_early(engine, record);
	enum tern_verdict verdict;

	if ((record->type & ~TERN_REC_KIND_MASK) != (TERN_REC_TAGGED | TERN_REC_HAS_DATA) ||
	    message > TERN_GROUP_LEFT ||
	    (message != TERN_GROUP_DATA && tern_record_kind(record->type) != TERN_REC_SHORT) ||
	    (message == TERN_GROUP_JOIN && record->len))
		return TERN_REJECTED;
	if (message == TERN_GROUP_LEFT)
		return group ? on_left(group, active, record) : TERN_TAKEN;
	if (message > TERN_GROUP_DATA && over)
		return refuse_watch(group, active, record);
	if (message > TERN_GROUP_DATA)
		return group ? on_watch(group, active) : TERN_TAKEN;
	verdict = tern_rx_msg_on_record(active, record);
	if (over)
		drop_messages(engine, record->tag);
	return verdict;
}

void tern_membership_on_lost(struct tern_active_peer *active, const struct tern_cause *cause)
{
	if (!active->engine->groups)
		return;
	tern_list_for_each(link, &active->engine->groups->all) {
		struct tern_neighbour *neighbour = find_neighbour(group_at(link), active->peer);

		if (!neighbour)
			continue;
		tern_group_stop_expecting(neighbour->group, active);
		/* Unless we have met, the connection may be an earlier process's: ask again. */
		if (neighbour->met && cause->kind != TERN_CAUSE_RETIRED)
			mark_gone(neighbour, cause);
		neighbour->met = false;
		neighbour->watching = 0;
		tern_group_wake(neighbour->group);
	}
}

bool tern_membership_cancel(struct tern_engine *engine, const void *context)
{
	if (!engine->groups)
		return false;
	tern_list_for_each(link, &engine->groups->all)
		if (tern_group_cancel(group_at(link), context))
			return true;
	return false;
}

void tern_membership_close_all(struct tern_engine *engine)
{
	struct tern_groups *groups = engine->groups;

	if (!groups)
		return;
	tern_list_for_each(link, &groups->all)
		tern_group_close(group_at(link));
	for (struct membership *each = groups->newest, *next; each; each = next) {
		next = each->next;
		free(each);
	}
	tern_hash_clear(&groups->by_tag);
	tern_hash_clear(&groups->neighbours);
	tern_hash_clear(&groups->memberships);
	free(groups);
	engine->groups = NULL;
}
