/* Intrusive min-heap of deadlines. All zeroes is an empty heap. */
#pragma once
#include "util/base.h"

struct tern_heap_node {
	uint64_t due_ns;
	uint32_t index;
	uint32_t rank; /* orders nodes that are due together; it may wrap */
};

struct tern_heap {
	struct tern_heap_node **nodes;
	uint32_t count, capacity;
};

/* Makes room for nodes that are about to be inserted. False without memory. */
bool tern_heap_reserve(struct tern_heap *heap, uint32_t more);

/* Only inserting can fail: false without memory. */
bool tern_heap_insert_ranked(struct tern_heap *heap, struct tern_heap_node *node, uint64_t due_ns,
			     uint32_t rank);

static inline bool tern_heap_insert(struct tern_heap *heap, struct tern_heap_node *node,
				    uint64_t due_ns)
{
	return tern_heap_insert_ranked(heap, node, due_ns, 0);
}

void tern_heap_move(struct tern_heap *heap, struct tern_heap_node *node, uint64_t due_ns);

/* A heap that has emptied owns no memory. */
void tern_heap_remove(struct tern_heap *heap, struct tern_heap_node *node);

static inline uint64_t tern_heap_due_ns(const struct tern_heap *heap)
{
	return heap->count ? heap->nodes[0]->due_ns : TERN_NEVER;
}

static inline bool tern_heap_precedes(const struct tern_heap_node *a,
				      const struct tern_heap_node *b)
{
	return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : (int32_t)(a->rank - b->rank) < 0;
}
