#include "ops/match.h"

#define CACHED_ENTRIES 1024

/* Values of a receive's slot. Slots 0 and 1 are for exact tags, without and with a source. */
#define FIRST_MASKED_SLOT 2
#define OVERFLOWED TERN_POSTED_SHAPES
#define NOT_INDEXED (TERN_POSTED_SHAPES + 1)

#define POSTED(at, field) tern_container_of(at, struct tern_posted, field)
#define ARRIVED(at) tern_container_of(at, struct tern_arrived, in_order)

struct tern_index_entry {
	struct tern_hash_node node;
	struct tern_arrived *arrived;
	struct tern_arrived_index *index;
	struct tern_index_entry *next; /* the same message's entry in another index */
};

void tern_match_init(struct tern_matcher *matcher, uint64_t seed)
{
	*matcher = (struct tern_matcher){ .seed = seed, .last_indexed = &matcher->posted };
	tern_list_init(&matcher->posted);
	tern_list_init(&matcher->arrived);
	tern_list_init(&matcher->overflow);
	tern_hash_init(&matcher->posted_table);
	tern_hash_init(&matcher->arrived_table);
	tern_pool_init(&matcher->entries, sizeof(struct tern_index_entry), CACHED_ENTRIES,
		       UINT32_MAX);
	for (size_t i = 0; i < TERN_ARRIVED_SHAPES; i++)
		matcher->indexes[i].last = &matcher->arrived;
}

void tern_match_trim(struct tern_matcher *matcher)
{
	TERN_ASSERT(matcher->entries.in_use == matcher->arrived_table.count);
	TERN_ASSERT(!matcher->slots_in_use == !matcher->posted_table.count);
	tern_hash_trim(&matcher->posted_table);
	tern_hash_trim(&matcher->arrived_table);
	tern_pool_trim(&matcher->entries);
}

static struct tern_shape shape_of(const struct tern_posted *posted)
{
	return (struct tern_shape){ posted->ignore, posted->source != NULL };
}

static bool same_shape(struct tern_shape a, struct tern_shape b)
{
	return a.ignore == b.ignore && a.directed == b.directed;
}

static uint32_t hash_of(const struct tern_matcher *matcher, struct tern_shape shape,
			const struct tern_peer *source, uint64_t tag)
{
	return tern_hash_pair(tag & ~shape.ignore, shape.directed ? (uintptr_t)source : 0,
			      matcher->seed + shape.ignore);
}

static bool accepts(struct tern_matcher *matcher, const struct tern_posted *posted,
		    const struct tern_peer *source, uint64_t tag)
{
	matcher->comparisons++;
	return !((posted->tag ^ tag) & ~posted->ignore) &&
	       (!posted->source || posted->source == source);
}

void tern_match_add_posted(struct tern_matcher *matcher, struct tern_posted *posted)
{
	posted->slot = NOT_INDEXED;
	tern_list_append(&matcher->posted, &posted->in_order);
}

/* The slot that has this shape, or else a free one, or else OVERFLOWED. */
static uint8_t slot_for(const struct tern_matcher *matcher, struct tern_shape shape)
{
	uint8_t vacant = OVERFLOWED;

	if (!shape.ignore)
		return shape.directed;
	for (uint8_t slot = FIRST_MASKED_SLOT; slot < TERN_POSTED_SHAPES; slot++) {
		if (!matcher->slot_users[slot])
			vacant = slot;
		else if (same_shape(matcher->slots[slot], shape))
			return slot;
	}
	return vacant;
}

static void index_posted(struct tern_matcher *matcher, struct tern_posted *posted)
{
	struct tern_shape shape = shape_of(posted);

	matcher->last_indexed = &posted->in_order;
	posted->number = matcher->next_number++;
	posted->slot = slot_for(matcher, shape);
	if (posted->slot == OVERFLOWED) {
		posted->node.hash = 0;
		tern_list_append(&matcher->overflow, &posted->node.link);
		return;
	}
	matcher->slots[posted->slot] = shape;
	matcher->slot_users[posted->slot]++;
	matcher->slots_in_use |= 1u << posted->slot;
	tern_hash_insert(&matcher->posted_table, &posted->node,
			 hash_of(matcher, shape, posted->source, posted->tag));
}

void tern_match_remove_posted(struct tern_matcher *matcher, struct tern_posted *posted)
{
	if (matcher->last_indexed == &posted->in_order)
		matcher->last_indexed = posted->in_order.prev;
	tern_list_remove(&posted->in_order);
	if (posted->slot == OVERFLOWED) {
		tern_list_remove(&posted->node.link);
	} else if (posted->slot != NOT_INDEXED) {
		TERN_ASSERT(matcher->slot_users[posted->slot]);
		tern_hash_remove(&matcher->posted_table, &posted->node);
		if (!--matcher->slot_users[posted->slot])
			matcher->slots_in_use &= ~(1u << posted->slot);
	}
}

static void note_skipped(struct tern_matcher *matcher, struct tern_hash *table, uint32_t nodes)
{
	matcher->comparisons += nodes;
	tern_hash_note_skipped(table, nodes);
}

/* A chain's first receive of that hash that matches, if it is older than best; otherwise best. */
static struct tern_posted *older_on(struct tern_matcher *matcher, struct tern_list *chain,
				    uint32_t hash, const struct tern_peer *source, uint64_t tag,
				    struct tern_posted *best)
{
	uint32_t skipped = 0;

	for (struct tern_list *link = chain->next; link != chain; link = link->next) {
		struct tern_posted *posted = POSTED(link, node.link);

		if (posted->node.hash != hash) {
			skipped++;
		} else if (best && posted->number >= best->number) {
			break;
		} else if (accepts(matcher, posted, source, tag)) {
			best = posted;
			break;
		}
	}
	note_skipped(matcher, &matcher->posted_table, skipped);
	return best;
}

struct tern_posted *tern_match_find_posted(struct tern_matcher *matcher,
					   const struct tern_peer *source, uint64_t tag)
{
	struct tern_posted *best = NULL;

	if (tern_list_empty(&matcher->posted))
		return NULL;
	if (accepts(matcher, POSTED(matcher->posted.next, in_order), source, tag))
		return POSTED(matcher->posted.next, in_order);
	for (uint32_t left = matcher->slots_in_use; left; left &= left - 1) {
		uint32_t hash = hash_of(matcher, matcher->slots[__builtin_ctz(left)], source, tag);

		best = older_on(matcher, tern_hash_bucket(&matcher->posted_table, hash), hash,
				source, tag, best);
	}
	best = older_on(matcher, &matcher->overflow, 0, source, tag, best);
	while (!best && matcher->last_indexed->next != &matcher->posted) {
		struct tern_posted *posted = POSTED(matcher->last_indexed->next, in_order);

		if (accepts(matcher, posted, source, tag))
			return posted;
		index_posted(matcher, posted);
	}
	return best;
}

void tern_match_add_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived)
{
	arrived->entries = NULL;
	tern_list_append(&matcher->arrived, &arrived->in_order);
}

static void index_arrived(struct tern_matcher *matcher, struct tern_arrived_index *index,
			  struct tern_arrived *arrived)
{
	struct tern_index_entry *entry;

	/*
	 * An index must cover an unbroken prefix of the queue, so it stops at a failed allocation.
	 */
	if (index->last != arrived->in_order.prev || !(entry = tern_pool_get(&matcher->entries)))
		return;
	entry->arrived = arrived;
	entry->index = index;
	entry->next = arrived->entries;
	arrived->entries = entry;
	index->last = &arrived->in_order;
	tern_hash_insert(&matcher->arrived_table, &entry->node,
			 hash_of(matcher, index->shape, arrived->source, arrived->tag));
}

/* place is the pointer to the entry in its message's chain. */
static void drop_entry(struct tern_matcher *matcher, struct tern_index_entry **place)
{
	struct tern_index_entry *entry = *place;

	if (entry->index->last == &entry->arrived->in_order)
		entry->index->last = entry->arrived->in_order.prev;
	*place = entry->next;
	tern_hash_remove(&matcher->arrived_table, &entry->node);
	tern_pool_put(&matcher->entries, entry);
}

void tern_match_remove_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived)
{
	while (arrived->entries)
		drop_entry(matcher, &arrived->entries);
	tern_list_remove(&arrived->in_order);
}

static void empty_index(struct tern_matcher *matcher, struct tern_arrived_index *index)
{
	while (index->last != &matcher->arrived) {
		struct tern_index_entry **place = &ARRIVED(index->last)->entries;

		while ((*place)->index != index)
			place = &(*place)->next;
		drop_entry(matcher, place);
	}
}

/* A new shape evicts the least recently used index. */
static struct tern_arrived_index *index_for(struct tern_matcher *matcher, struct tern_shape shape)
{
	struct tern_arrived_index *least_recent = matcher->indexes;

	for (size_t i = 0; i < TERN_ARRIVED_SHAPES; i++) {
		if (same_shape(matcher->indexes[i].shape, shape))
			return &matcher->indexes[i];
		if (matcher->indexes[i].used_at < least_recent->used_at)
			least_recent = &matcher->indexes[i];
	}
	empty_index(matcher, least_recent);
	least_recent->shape = shape;
	return least_recent;
}

static bool is_wanted(struct tern_matcher *matcher, const struct tern_posted *wanted,
		      const struct tern_arrived *arrived)
{
	return accepts(matcher, wanted, arrived->source, arrived->tag);
}

static struct tern_arrived *look_up(struct tern_matcher *matcher,
				    const struct tern_arrived_index *index,
				    const struct tern_posted *wanted)
{
	uint32_t hash = hash_of(matcher, index->shape, wanted->source, wanted->tag), skipped = 0;
	struct tern_arrived *found = NULL;

	tern_hash_for_each(link, &matcher->arrived_table, hash) {
		struct tern_index_entry *entry =
			tern_container_of(link, struct tern_index_entry, node.link);

		if (entry->node.hash != hash) {
			skipped++;
		} else if (is_wanted(matcher, wanted, entry->arrived) && entry->index == index) {
			found = entry->arrived;
			break;
		}
	}
	note_skipped(matcher, &matcher->arrived_table, skipped);
	return found;
}

static __attribute__((noinline)) struct tern_arrived *
search_arrived(struct tern_matcher *matcher, const struct tern_posted *wanted)
{
	struct tern_arrived_index *index;
	struct tern_arrived *found;

	if (is_wanted(matcher, wanted, ARRIVED(matcher->arrived.next)))
		return ARRIVED(matcher->arrived.next);
	index = index_for(matcher, shape_of(wanted));
	index->used_at = matcher->comparisons;
	if ((found = look_up(matcher, index, wanted)))
		return found;
	for (struct tern_list *link = index->last->next; link != &matcher->arrived;
	     link = link->next) {
		if (is_wanted(matcher, wanted, ARRIVED(link)))
			return ARRIVED(link);
		index_arrived(matcher, index, ARRIVED(link));
	}
	return NULL;
}

TERN_HOT_INLINE struct tern_arrived *tern_match_find_arrived(struct tern_matcher *matcher,
							     const struct tern_posted *wanted)
{
	return tern_list_empty(&matcher->arrived) ? NULL : search_arrived(matcher, wanted);
}
