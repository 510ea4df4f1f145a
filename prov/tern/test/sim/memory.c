#include "sim/memory.h"

#include <malloc.h>
#include <string.h>

#include "sim/world.h"

void *__real_malloc(size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *block, size_t size);
void __wrap_free(void *block);

struct kept {
	struct kept *next;
	max_align_t data[];
};

struct sim_memory sim_memory;
static struct kept *kept;

/* gcov allocates at exit, and would not survive a failure that a test left switched on. */
__attribute__((destructor)) static void stop_failing(void)
{
	sim_memory.failure_share = 0;
}

void *__wrap_realloc(void *block, size_t size)
{
	if (sim_memory.bypassed)
		return __real_realloc(block, size);
	sim_memory.allocations++;
	if (sim_chance(sim_memory.failure_share)) {
		SIM_TRACE("an allocation of %zu bytes fails", size);
		sim_memory.failures++;
		return NULL;
	}

	size_t old_size = block ? malloc_usable_size(block) : 0;
	void *moved = block ? __real_realloc(block, size) : __real_malloc(size);

	if (!moved)
		return NULL;
	/* A read of what was never set then goes wrong alike in every run. */
	if (!block)
		memset(moved, 0xa7, size);
	sim_memory.blocks += !old_size;
	sim_memory.bytes += malloc_usable_size(moved) - old_size;
	sim_memory.peak_bytes = tern_max(sim_memory.peak_bytes, sim_memory.bytes);
	return moved;
}

void *__wrap_malloc(size_t size)
{
	return __wrap_realloc(NULL, tern_max(size, 1));
}

void *__wrap_calloc(size_t count, size_t size)
{
	void *block = __builtin_mul_overflow(count, size, &size) ? NULL : __wrap_malloc(size);

	return block ? memset(block, 0, size) : NULL;
}

void __wrap_free(void *block)
{
	if (block && !sim_memory.bypassed) {
		size_t size = malloc_usable_size(block);

		if (sim_memory.before_free)
			sim_memory.before_free(block, size);
		sim_memory.blocks--;
		sim_memory.bytes -= size;
		memset(block, 0xd3, size);
	}
	__real_free(block);
}

void *sim_alloc(size_t size)
{
	void *block = __real_malloc(size);

	SIM_CHECK(block, "out of memory");
	return block;
}

void sim_free(void *block)
{
	__real_free(block);
}

void *sim_keep(size_t size)
{
	struct kept *block = sim_alloc(sizeof(*block) + size);

	block->next = kept;
	kept = block;
	return memset(block->data, 0, size);
}

void sim_free_kept(void)
{
	while (kept) {
		struct kept *next = kept->next;

		sim_free(kept);
		kept = next;
	}
}
