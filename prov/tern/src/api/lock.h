/* A mutex that a polling loop cannot keep other threads from. */
#pragma once
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "util/base.h"

struct tern_lock {
	pthread_mutex_t mutex;
	atomic_uint waiting;
};

static inline void tern_lock_init(struct tern_lock *lock)
{
	*lock = (struct tern_lock){ .mutex = PTHREAD_MUTEX_INITIALIZER };
}

static inline void tern_lock_fini(struct tern_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

static inline bool tern_lock_wanted(const struct tern_lock *lock)
{
	return atomic_load_explicit(&lock->waiting, memory_order_relaxed);
}

static inline bool tern_lock_try(struct tern_lock *lock)
{
	return !pthread_mutex_trylock(&lock->mutex);
}

static inline void tern_lock_take(struct tern_lock *lock)
{
	if (tern_likely(tern_lock_try(lock)))
		return;
	atomic_fetch_add_explicit(&lock->waiting, 1, memory_order_relaxed);
	pthread_mutex_lock(&lock->mutex);
	atomic_fetch_sub_explicit(&lock->waiting, 1, memory_order_relaxed);
}

/* For callers that loop: they would have it back long before a sleeping thread has woken. */
static inline void tern_lock_take_last(struct tern_lock *lock)
{
	if (tern_unlikely(tern_lock_wanted(lock)))
		sched_yield();
	tern_lock_take(lock);
}

static inline void tern_lock_release(struct tern_lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}
