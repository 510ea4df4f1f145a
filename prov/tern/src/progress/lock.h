/*
 * A mutex that a polling loop cannot monopolise, and whose holder is safe from pthread_cancel. It
 * is a bare futex because a message takes it up to three times, and glibc's mutex would cost a
 * tenth of the message rate.
 */
#pragma once
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/cancel.h"
#include "util/clock.h"

enum {
	TERN_LOCK_FREE,
	TERN_LOCK_HELD,
	TERN_LOCK_CONTENDED
};

struct tern_lock {
	atomic_uint state;
	atomic_uint waiting;
	bool cancel_deferred; /* by the holder, whose earlier state is cancel_state */
	int cancel_state;
};

static inline void tern_lock_init(struct tern_lock *lock)
{
	*lock = (struct tern_lock){ 0 };
}

static inline bool tern_lock_wanted(const struct tern_lock *lock)
{
	return atomic_load_explicit(&lock->waiting, memory_order_relaxed);
}

/* Keeps the holder from being cancelled until it releases the lock. */
static inline void tern_lock_defer_cancel(struct tern_lock *lock)
{
	if (lock->cancel_deferred)
		return;
	lock->cancel_state = tern_cancel_disable();
	lock->cancel_deferred = true;
}

/* Like tern_lock_take_fast, it does not defer cancellation. */
static inline bool tern_lock_try(struct tern_lock *lock)
{
	unsigned int expected = TERN_LOCK_FREE;

	return atomic_compare_exchange_strong(&lock->state, &expected, TERN_LOCK_HELD);
}

/*
 * For posting and reading completions, where deferring cancellation would double the lock's cost.
 * The holder calls tern_lock_defer_cancel before any cancellation point, logging included.
 */
static TERN_HOT_INLINE void tern_lock_take_fast(struct tern_lock *lock)
{
	if (tern_likely(tern_lock_try(lock)))
		return;
	atomic_fetch_add_explicit(&lock->waiting, 1, memory_order_relaxed);
	while (atomic_exchange(&lock->state, TERN_LOCK_CONTENDED) != TERN_LOCK_FREE)
		syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, TERN_LOCK_CONTENDED, NULL);
	atomic_fetch_sub_explicit(&lock->waiting, 1, memory_order_relaxed);
}

static inline void tern_lock_take(struct tern_lock *lock)
{
	tern_lock_take_fast(lock);
	tern_lock_defer_cancel(lock);
}

/* Gives up after timeout_ns, unless that is TERN_NEVER. It does not defer cancellation. */
static inline bool tern_lock_take_within(struct tern_lock *lock, uint64_t timeout_ns)
{
	uint64_t start_ns = tern_clock_ns(), left_ns;
	bool taken = tern_lock_try(lock);

	if (taken)
		return true;
	atomic_fetch_add_explicit(&lock->waiting, 1, memory_order_relaxed);
	while (!(taken = atomic_exchange(&lock->state, TERN_LOCK_CONTENDED) == TERN_LOCK_FREE) &&
	       (left_ns = tern_excess(timeout_ns, tern_clock_ns() - start_ns)))
		syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, TERN_LOCK_CONTENDED,
			&(struct timespec){ .tv_nsec = (long)tern_min(left_ns, TERN_SECOND - 1) });
	atomic_fetch_sub_explicit(&lock->waiting, 1, memory_order_relaxed);
	return taken;
}

/* A caller that loops would retake the lock long before a waiting thread has woken up. */
static inline void tern_lock_yield_to_waiters(const struct tern_lock *lock)
{
	if (tern_unlikely(tern_lock_wanted(lock)))
		sched_yield();
}

static inline void tern_lock_take_fairly(struct tern_lock *lock)
{
	tern_lock_yield_to_waiters(lock);
	tern_lock_take(lock);
}

static TERN_HOT_INLINE void tern_lock_release(struct tern_lock *lock)
{
	/* Safe while still locked: no cancellation point follows. */
	if (lock->cancel_deferred) {
		lock->cancel_deferred = false;
		tern_cancel_restore(lock->cancel_state);
	}
	if (tern_unlikely(atomic_exchange(&lock->state, TERN_LOCK_FREE) == TERN_LOCK_CONTENDED))
		syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}
