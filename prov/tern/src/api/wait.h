/*
 * Waiting for a queue or a counter to change: in a blocking call, or on the application's side of
 * a file descriptor. Every call but init needs the lock.
 */
#pragma once
#include <rdma/fi_eq.h>

#include "api/lock.h"
#include "api/poller.h"

struct tern_wait {
	struct tern_lock *lock;
	struct tern_poller *poller; /* what to drive meanwhile, or NULL */
	struct tern_waker *waker;   /* armed while anyone waits; it must call tern_wait_wake */
	struct tern_list sleepers, spares;
	bool offers_fd;
	/* Made on first use: thousands of queues need not cost thousands of descriptors. */
	int fd; /* bell itself, or an epoll set of it and the poller's descriptor */
	int bell;
	bool fd_armed, fd_rung;
};

/* 0, or a logged -FI_E* for a kind of wait object that tern lacks. waker may be NULL. */
int tern_wait_init(struct tern_wait *wait, enum fi_wait_obj kind, struct tern_lock *lock,
		   struct tern_poller *poller, struct tern_waker *waker);

void tern_wait_fini(struct tern_wait *wait);

void tern_wait_wake(struct tern_wait *wait);

/* The deadline for one of libfabric's timeouts, which is infinite if negative. */
uint64_t tern_wait_deadline_ns(int timeout_ms);

/*
 * Makes progress and sleeps, with the lock released, until done(argument). Returns 0,
 * -FI_ETIMEDOUT, -FI_EINTR after a signal, or a logged -FI_E* if there is nothing to sleep on.
 * It is a cancellation point: a cancelled thread leaves without the lock.
 */
int tern_wait_until(struct tern_wait *wait, bool (*done)(void *argument), void *argument,
		    uint64_t deadline_ns);

/*
 * fi_trywait: makes progress, then gives -FI_EAGAIN if changed(argument), and otherwise 0 with the
 * descriptor set to become readable at the next change.
 */
int tern_wait_try(struct tern_wait *wait, bool (*changed)(void *argument), void *argument);

/* fi_control's FI_GETWAIT and FI_GETWAITOBJ. It takes the lock itself. */
int tern_wait_control(struct tern_wait *wait, struct fid *fid, int command, void *arg);
