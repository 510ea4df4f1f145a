/*
 * Intrusive hash table. Nodes of equal hash stay in insertion order, which tag matching relies on.
 * Inserting never fails: without memory to grow, chains just get longer. A table must not move.
 */
#pragma once
#include "util/invariant.h"
#include "util/list.h"

#define TERN_HASH_MIN_BUCKETS 16
#define TERN_HASH_LONG_SEARCH 8

struct tern_hash_node {
	struct tern_list link;
	uint32_t hash;
};

struct tern_hash {
	struct tern_list *buckets;
	uint32_t mask, count;
	uint64_t multiplier;	/* spreads hashes over the buckets */
	uint64_t skipped_nodes; /* by long searches, since the multiplier changed */
	struct tern_list first_buckets[TERN_HASH_MIN_BUCKETS];
};

/* Keys come from the wire, so seeds are random. */
uint32_t tern_hash_bytes(const void *bytes, size_t len, uint64_t seed);
uint32_t tern_hash_pair(uint64_t a, uint64_t b, uint64_t seed);

void tern_hash_init(struct tern_hash *table);

/* Forgets every node and frees the buckets. The table stays usable. */
void tern_hash_clear(struct tern_hash *table);

/* Frees the buckets if the table is empty. */
void tern_hash_trim(struct tern_hash *table);

void tern_hash_grow(struct tern_hash *table);
void tern_hash_reshuffle(struct tern_hash *table);

static inline struct tern_list *tern_hash_bucket(const struct tern_hash *table, uint32_t hash)
{
	return &table->buckets[hash * table->multiplier >> 32 & table->mask];
}

/*
 * Where many nodes may have one key, call this after a search that passed nodes of other hashes.
 * Once sharing a bucket with such a crowd has cost as much as moving every node, it does that.
 */
static inline void tern_hash_note_skipped(struct tern_hash *table, uint32_t nodes)
{
	if (tern_unlikely(nodes > TERN_HASH_LONG_SEARCH) &&
	    (table->skipped_nodes += nodes) > table->mask)
		tern_hash_reshuffle(table);
}

static inline void tern_hash_insert(struct tern_hash *table, struct tern_hash_node *node,
				    uint32_t hash)
{
	if (tern_unlikely(++table->count > table->mask))
		tern_hash_grow(table);
	node->hash = hash;
	tern_list_append(tern_hash_bucket(table, hash), &node->link);
}

static inline void tern_hash_remove(struct tern_hash *table, struct tern_hash_node *node)
{
	TERN_ASSERT(table->count && !tern_list_empty(&node->link));
	table->count--;
	tern_list_remove(&node->link);
}

/* Visits the links of the nodes that may have this hash, oldest first. The caller compares keys. */
/* NOLINTBEGIN(bugprone-macro-parentheses): node is a name being declared */
#define tern_hash_for_each(node, table, hash)                                                      \
	for (struct tern_list *node##_head = tern_hash_bucket(table, hash),                        \
			      *node = node##_head->next;                                           \
	     node != node##_head; node = node->next)
/* NOLINTEND(bugprone-macro-parentheses) */
