#include "util/heap.h"

#include <stdlib.h>

static void place(struct tern_heap *heap, struct tern_heap_node *node, uint32_t index)
{
	heap->nodes[index] = node;
	node->index = index;
}

static void settle(struct tern_heap *heap, struct tern_heap_node *node, uint32_t index)
{
	while (index && tern_heap_precedes(node, heap->nodes[(index - 1) / 2])) {
		place(heap, heap->nodes[(index - 1) / 2], index);
		index = (index - 1) / 2;
	}
	for (uint32_t child; (child = 2 * index + 1) < heap->count; index = child) {
		if (child + 1 < heap->count &&
		    tern_heap_precedes(heap->nodes[child + 1], heap->nodes[child]))
			child++;
		if (!tern_heap_precedes(heap->nodes[child], node))
			break;
		place(heap, heap->nodes[child], index);
	}
	place(heap, node, index);
}

bool tern_heap_reserve(struct tern_heap *heap, uint32_t more)
{
	while (heap->capacity - heap->count < more) {
		uint32_t capacity = heap->capacity ? 2 * heap->capacity : 16;
		void *nodes = realloc(heap->nodes, capacity * sizeof(struct tern_heap_node *));

		if (!nodes)
			return false;
		heap->nodes = nodes;
		heap->capacity = capacity;
	}
	return true;
}

bool tern_heap_insert_ranked(struct tern_heap *heap, struct tern_heap_node *node, uint64_t due_ns,
			     uint32_t rank)
{
	if (!tern_heap_reserve(heap, 1))
		return false;
	node->due_ns = due_ns;
	node->rank = rank;
	settle(heap, node, heap->count++);
	return true;
}

void tern_heap_move(struct tern_heap *heap, struct tern_heap_node *node, uint64_t due_ns)
{
	node->due_ns = due_ns;
	settle(heap, node, node->index);
}

void tern_heap_remove(struct tern_heap *heap, struct tern_heap_node *node)
{
	struct tern_heap_node *last = heap->nodes[--heap->count];

	if (last != node)
		settle(heap, last, node->index);
	if (!heap->count) {
		free(heap->nodes);
		*heap = (struct tern_heap){ 0 };
	}
}
