/*
 * The wait object of a queue or a counter. The application waits for a change either in a blocking
 * call, or by sleeping on the object's file descriptor. Calls but init, lock and hand_over need the
 * lock.
 */
#pragma once
#include "progress/lane.h"

enum tern_wait_fd_state {
	TERN_WAIT_FD_IDLE,
	TERN_WAIT_FD_ARMED,	/* by fi_trywait: the next change signals it */
	TERN_WAIT_FD_SIGNALLED, /* readable until the next fi_trywait succeeds */
};

struct tern_wait_obj {
	struct tern_lane_member member; /* its lane is NULL if it has a lock of its own */
	struct tern_lock *lock;
	struct tern_poller *poller; /* its lane's, to drive while waiting; or NULL */
	struct tern_waker *waker;   /* armed while anyone waits; it must call tern_wait_obj_wake */
	struct tern_list sleepers, unused_sleepers;
	uint32_t blocked_calls, sleeping_calls;
	bool offers_fd;
	bool nested; /* fd contains the poller's descriptor */
	/* Both are opened on first use: thousands of queues need not cost as many descriptors. */
	int fd; /* wakeup_fd itself, or an epoll set of it and the poller's descriptor */
	int wakeup_fd;
	enum tern_wait_fd_state fd_state;
};

/* waker may be NULL if there is no descriptor on offer, and lock if it is to enter a lane. */
void tern_wait_obj_init(struct tern_wait_obj *wait, bool offers_fd, struct tern_lock *lock,
			struct tern_waker *waker);

/* From now until fini, it has the lock of whichever lane it is in. Needs that lane's lock. */
void tern_wait_obj_enter(struct tern_wait_obj *wait, struct tern_lane *lane);

/* Takes the lock. It may be another after each wait, so release wait->lock as it is then. */
void tern_wait_obj_lock(struct tern_wait_obj *wait);

void tern_wait_obj_fini(struct tern_wait_obj *wait);

/* Wakes every blocking call, and signals the descriptor if it is armed. */
void tern_wait_obj_wake(struct tern_wait_obj *wait);

/*
 * Makes progress and sleeps, with the lock released, until done(argument). Returns 0,
 * -FI_ETIMEDOUT, -FI_EINTR after a signal, or a logged -FI_E* if there is nothing to sleep on.
 * It is a cancellation point: a cancelled thread leaves without the lock.
 */
int tern_wait_obj_until(struct tern_wait_obj *wait, bool (*done)(void *argument), void *argument,
			uint64_t deadline_ns);

/* Makes sure that wait->fd is open. 0 or a logged -FI_E*. */
int tern_wait_obj_open_fd(struct tern_wait_obj *wait);

/*
 * fi_trywait: makes progress, then gives -FI_EAGAIN if changed(argument), and otherwise 0 with the
 * descriptor set to become readable at the next change.
 */
int tern_wait_obj_try(struct tern_wait_obj *wait, bool (*changed)(void *argument), void *argument);

/*
 * Ends an fi_trywait that has succeeded, for one object of each domain: leaves the other lanes to
 * their threads.
 */
void tern_wait_obj_hand_over(struct tern_wait_obj *wait);
