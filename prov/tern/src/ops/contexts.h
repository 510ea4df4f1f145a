/*
 * Finds an unfinished operation by its context, for fi_cancel. Operations are only listed as they
 * are posted, and hashed by the next search, so a program that never cancels pays for no hashing.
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
	uint64_t steps; /* nodes that searches have hashed or compared: the measure of work */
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
