/*
 * Finds an unfinished operation by its context, for fi_cancel. Posting only appends to a list, and
 * the next search moves that list into a hash table, so a program that never cancels never hashes.
 */
#pragma once
#include "ops/completion.h"
#include "util/hash.h"

struct tern_context_node {
	struct tern_hash_node node; /* its hash is 0 unless it is in the table */
	struct tern_completion *operation;
};

struct tern_contexts {
	struct tern_list unhashed;
	struct tern_hash table;
	uint64_t steps; /* nodes hashed or compared so far; tests check its growth */
};

void tern_contexts_init(struct tern_contexts *contexts);

/* The oldest operation with this context, or NULL. */
struct tern_completion *tern_contexts_find(struct tern_contexts *contexts, const void *context);

static inline void tern_contexts_add(struct tern_contexts *contexts, struct tern_context_node *node,
				     struct tern_completion *operation)
{
	node->node.hash = 0;
	node->operation = operation;
	tern_list_append(&contexts->unhashed, &node->node.link);
}

static inline void tern_contexts_remove(struct tern_contexts *contexts,
					struct tern_context_node *node)
{
	if (tern_unlikely(node->node.hash))
		tern_hash_remove(&contexts->table, &node->node);
	else
		tern_list_remove(&node->node.link);
}
