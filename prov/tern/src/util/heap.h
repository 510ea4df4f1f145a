/* Intrusive min-heap of deadlines. All zeroes is an empty heap. */
#pragma once
#include "util/base.h"

struct tern_heap_node {
	uint64_t due_ns;
	uint32_t index;
};

struct tern_heap {
	struct tern_heap_node **nodes;
	uint32_t count, capacity;
};

/* The only call that can fail: false without memory. */
bool tern_heap_insert(struct tern_heap *heap, struct tern_heap_node *node, uint64_t due_ns);
void tern_heap_move(struct tern_heap *heap, struct tern_heap_node *node, uint64_t due_ns);

/* A heap that has emptied owns no memory. */
void tern_heap_remove(struct tern_heap *heap, struct tern_heap_node *node);

static inline uint64_t tern_heap_due_ns(const struct tern_heap *heap)
{
	return heap->count ? heap->nodes[0]->due_ns : TERN_NEVER;
}
