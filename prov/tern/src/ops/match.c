#include "ops/match.h"

/* More would crowd too many tags into one chain. It also bounds how often we rehash. */
#define LOOSE_BITS_MAX 4

#define POSTED(at, field) tern_container_of(at, struct tern_posted, field)
#define ARRIVED(at, field) tern_container_of(at, struct tern_arrived, field)

void tern_match_init(struct tern_matcher *matcher, uint64_t seed)
{
	*matcher = (struct tern_matcher){ .seed = seed };
	tern_list_init(&matcher->posted);
	tern_list_init(&matcher->wildcards);
	tern_list_init(&matcher->arrived);
	tern_hash_init(&matcher->posted_table);
	tern_hash_init(&matcher->by_tag);
	tern_hash_init(&matcher->by_source);
}

void tern_match_trim(struct tern_matcher *matcher)
{
	tern_hash_trim(&matcher->posted_table);
	tern_hash_trim(&matcher->by_tag);
	tern_hash_trim(&matcher->by_source);
}

static uint32_t hash_of(const struct tern_matcher *matcher, const struct tern_partner *source,
			uint64_t tag)
{
	return tern_hash_pair(tag & ~matcher->loose_bits, (uintptr_t)source, matcher->seed);
}

static bool accepts(const struct tern_posted *posted, const struct tern_partner *source,
		    uint64_t tag)
{
	return !((posted->tag ^ tag) & ~posted->ignore) &&
	       (!posted->source || posted->source == source);
}

static bool hashable(const struct tern_matcher *matcher, const struct tern_posted *posted)
{
	return !(posted->ignore & ~matcher->loose_bits);
}

static void index_posted(struct tern_matcher *matcher, struct tern_posted *posted)
{
	if (!hashable(matcher, posted)) {
		tern_list_append(&matcher->wildcards, &posted->node.link);
		return;
	}
	tern_hash_insert(&matcher->posted_table, &posted->node,
			 hash_of(matcher, posted->source, posted->tag));
	matcher->directed_count += posted->source != NULL;
}

static void index_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived)
{
	tern_hash_insert(&matcher->by_tag, &arrived->by_tag, hash_of(matcher, NULL, arrived->tag));
	tern_hash_insert(&matcher->by_source, &arrived->by_source,
			 hash_of(matcher, arrived->source, arrived->tag));
}

/* Makes the ignored bits loose if they are few. */
static void loosen(struct tern_matcher *matcher, uint64_t ignore)
{
	if (__builtin_popcountll(matcher->loose_bits | ignore) > LOOSE_BITS_MAX)
		return;
	matcher->loose_bits |= ignore;
	matcher->directed_count = 0;
	tern_list_init(&matcher->wildcards);
	tern_hash_clear(&matcher->posted_table);
	tern_hash_clear(&matcher->by_tag);
	tern_hash_clear(&matcher->by_source);
	tern_list_for_each(link, &matcher->posted)
		index_posted(matcher, POSTED(link, in_order));
	tern_list_for_each(link, &matcher->arrived)
		index_arrived(matcher, ARRIVED(link, in_order));
}

void tern_match_add_posted(struct tern_matcher *matcher, struct tern_posted *posted)
{
	if (tern_unlikely(!hashable(matcher, posted)))
		loosen(matcher, posted->ignore);
	posted->number = matcher->next_number++;
	tern_list_append(&matcher->posted, &posted->in_order);
	index_posted(matcher, posted);
}

void tern_match_remove_posted(struct tern_matcher *matcher, struct tern_posted *posted)
{
	tern_list_remove(&posted->in_order);
	if (!hashable(matcher, posted)) {
		tern_list_remove(&posted->node.link);
		return;
	}
	tern_hash_remove(&matcher->posted_table, &posted->node);
	matcher->directed_count -= posted->source != NULL;
}

/* The first on a chain of nodes that accepts the message, if it is older than best; else best. */
static struct tern_posted *older_on(struct tern_list *chain, const struct tern_partner *source,
				    uint64_t tag, struct tern_posted *best)
{
	for (struct tern_list *link = chain->next; link != chain; link = link->next) {
		struct tern_posted *posted = POSTED(link, node.link);

		if (best && posted->number >= best->number)
			break;
		if (accepts(posted, source, tag))
			return posted;
	}
	return best;
}

struct tern_posted *tern_match_find_posted(struct tern_matcher *matcher,
					   const struct tern_partner *source, uint64_t tag)
{
	struct tern_hash *table = &matcher->posted_table;
	struct tern_posted *best = NULL;

	if (tern_list_empty(&matcher->posted))
		return NULL;
	if (accepts(POSTED(matcher->posted.next, in_order), source, tag))
		return POSTED(matcher->posted.next, in_order);
	if (matcher->directed_count)
		best = older_on(tern_hash_bucket(table, hash_of(matcher, source, tag)), source, tag,
				best);
	if (table->count > matcher->directed_count)
		best = older_on(tern_hash_bucket(table, hash_of(matcher, NULL, tag)), source, tag,
				best);
	return older_on(&matcher->wildcards, source, tag, best);
}

void tern_match_add_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived)
{
	tern_list_append(&matcher->arrived, &arrived->in_order);
	index_arrived(matcher, arrived);
}

void tern_match_remove_arrived(struct tern_matcher *matcher, struct tern_arrived *arrived)
{
	tern_list_remove(&arrived->in_order);
	tern_hash_remove(&matcher->by_tag, &arrived->by_tag);
	tern_hash_remove(&matcher->by_source, &arrived->by_source);
}

/* The first on a chain, whose links lie at this offset in each message, that is wanted. */
static struct tern_arrived *first_on(struct tern_list *chain, size_t link_offset,
				     const struct tern_posted *wanted)
{
	for (struct tern_list *link = chain->next; link != chain; link = link->next) {
		struct tern_arrived *arrived = (void *)((char *)link - link_offset);

		if (accepts(wanted, arrived->source, arrived->tag))
			return arrived;
	}
	return NULL;
}

struct tern_arrived *tern_match_find_arrived(struct tern_matcher *matcher,
					     const struct tern_posted *wanted)
{
	uint32_t hash;

	if (tern_list_empty(&matcher->arrived))
		return NULL;
	if (!hashable(matcher, wanted))
		loosen(matcher, wanted->ignore);
	if (!hashable(matcher, wanted))
		return first_on(&matcher->arrived, offsetof(struct tern_arrived, in_order), wanted);
	hash = hash_of(matcher, wanted->source, wanted->tag);
	if (wanted->source)
		return first_on(tern_hash_bucket(&matcher->by_source, hash),
				offsetof(struct tern_arrived, by_source.link), wanted);
	return first_on(tern_hash_bucket(&matcher->by_tag, hash),
			offsetof(struct tern_arrived, by_tag.link), wanted);
}
