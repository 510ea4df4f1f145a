/*
 * Tries the executions of two small threads that C11's release, acquire and fences allow, whatever
 * this processor does. A load may return any store that its thread has not seen overwritten. Loads
 * never see the future, so a read that could come too late is found as a race, by model_touch.
 *
 * Include this before the code under test: it takes over the atomic operations.
 */
#pragma once
#include <stdatomic.h>

#include "util/base.h"

/* Takes one kind of ordering away, to show that the model would miss it. */
enum model_weakness {
	MODEL_INTACT,
	MODEL_NO_ACQUIRE,
	MODEL_NO_RELEASE,
	MODEL_NO_FENCE,
};

/* Each is run many times from its start, so it may keep results only by assigning them. */
struct model_case {
	void (*prepare)(void); /* may be NULL; all else starts as 0 */
	void (*threads[2])(void);
	bool (*holds)(void); /* judges a finished execution; may be NULL */
};

/* Whether every execution is right. */
bool model_check(const struct model_case *test, enum model_weakness weakness);

/* A plain access. Any earlier one to that address must happen before it. */
void model_touch(const void *address);
void model_require(bool condition);

uint64_t model_load(const volatile void *address, memory_order order);
void model_store(const volatile void *address, uint64_t value, memory_order order);
/* Keeps the bits of keep, sets those of set, and returns the old value. */
uint64_t model_modify(const volatile void *address, uint64_t keep, uint64_t set,
		      memory_order order);
void model_fence(memory_order order);

#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_fetch_or_explicit
#undef atomic_thread_fence
#define atomic_load_explicit model_load
#define atomic_store_explicit model_store
#define atomic_exchange_explicit(address, value, order) model_modify(address, 0, value, order)
#define atomic_fetch_or_explicit(address, value, order)                                            \
	model_modify(address, UINT64_MAX, value, order)
#define atomic_thread_fence model_fence
