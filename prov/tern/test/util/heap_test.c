#include "util/heap.h"

#include <criterion/criterion.h>

#include "sim/memory.h"
#include "sim/world.h"

#define NODES 100

Test(heap, the_earliest_deadline_is_on_top_after_any_changes)
{
	struct tern_heap heap = { 0 };
	struct tern_heap_node nodes[NODES];
	uint64_t due_ns[NODES];

	memset(due_ns, 0xff, sizeof(due_ns));
	for (int round = 0; round < 20000 + NODES; round++) {
		size_t i = round < 20000 ? sim_below(NODES) : (size_t)round - 20000;
		uint64_t next_ns = round < 20000 && sim_chance(0.7) ? sim_below(500) : TERN_NEVER;
		uint64_t earliest_ns = TERN_NEVER;

		if (due_ns[i] == TERN_NEVER && next_ns != TERN_NEVER)
			cr_assert(tern_heap_insert(&heap, &nodes[i], next_ns));
		else if (next_ns != TERN_NEVER)
			tern_heap_move(&heap, &nodes[i], next_ns);
		else if (due_ns[i] != TERN_NEVER)
			tern_heap_remove(&heap, &nodes[i]);
		due_ns[i] = next_ns;
		for (size_t j = 0; j < NODES; j++)
			earliest_ns = tern_min(earliest_ns, due_ns[j]);
		cr_assert_eq(tern_heap_due_ns(&heap), earliest_ns);
	}
	cr_assert_eq(sim_memory.blocks, 0);
}

Test(heap, a_failed_insert_changes_nothing)
{
	struct tern_heap heap = { 0 };
	struct tern_heap_node node;

	sim_memory.failure_share = 1;
	cr_assert_not(tern_heap_insert(&heap, &node, 5));
	cr_assert_eq(tern_heap_due_ns(&heap), TERN_NEVER);
	sim_memory.failure_share = 0;
}
