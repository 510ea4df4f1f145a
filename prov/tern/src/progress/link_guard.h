/*
 * Defers pthread_cancel before each call into a link, which may log, make system calls or run
 * another provider. A post that is only queued reaches no link, and so pays nothing for this.
 */
#pragma once
#include "link/link.h"
#include "progress/lock.h"

struct tern_link_guard {
	struct tern_link_ops ops;
	const struct tern_link_ops *inner;
	struct tern_lock *lock;
};

/* Replaces the link's op table. The guard outlives the link, whose callers all hold the lock. */
void tern_link_guard_install(struct tern_link_guard *guard, struct tern_link *link,
			     struct tern_lock *lock);
