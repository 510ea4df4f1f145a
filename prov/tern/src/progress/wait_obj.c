#include "progress/wait_obj.h"

#include <unistd.h>

#include "progress/descriptors.h"
#include "util/clock.h"
#include "util/log.h"

/*
 * A wait descriptor that contains the poller's wakes the application directly, not by way of the
 * thread. But it wakes for every packet of the domain, and Linux limits how many nested epoll sets
 * may lead to one socket. So if there is a thread, only a domain's first few are nested.
 */
#define NESTED_FDS_MAX 16

/* A sleeping call. Each has its own descriptor: the first to wake would clear a shared one. */
struct sleeper {
	struct tern_list node;
	int wakeup_fd;
};

#define SLEEPER_OF(link) tern_container_of(link, struct sleeper, node)

static bool fd_is_nested(const struct tern_wait_obj *wait)
{
	return wait->fd != wait->wakeup_fd;
}

/* While a nested descriptor is armed, the application counts as asleep on the poller's. */
static void set_fd_state(struct tern_wait_obj *wait, enum tern_wait_fd_state state)
{
	if (fd_is_nested(wait) && wait->fd_state == TERN_WAIT_FD_ARMED)
		tern_waiting_on_wake(&wait->poller->waiting);
	if (fd_is_nested(wait) && state == TERN_WAIT_FD_ARMED)
		tern_waiting_on_sleep(&wait->poller->waiting);
	wait->fd_state = state;
}

void tern_wait_obj_init(struct tern_wait_obj *wait, bool offers_fd, struct tern_lock *lock,
			struct tern_poller *poller, struct tern_waker *waker)
{
	*wait = (struct tern_wait_obj){
		.lock = lock,
		.poller = poller,
		.waker = waker,
		.offers_fd = offers_fd,
		.fd = -1,
		.wakeup_fd = -1,
	};
	tern_list_init(&wait->sleepers);
	tern_list_init(&wait->unused_sleepers);
}

void tern_wait_obj_fini(struct tern_wait_obj *wait)
{
	set_fd_state(wait, TERN_WAIT_FD_IDLE);
	if (fd_is_nested(wait)) {
		wait->poller->nested_fds--;
		close(wait->fd);
	}
	if (wait->wakeup_fd >= 0)
		close(wait->wakeup_fd);
	tern_list_for_each(link, &wait->unused_sleepers) {
		close(SLEEPER_OF(link)->wakeup_fd);
		free(SLEEPER_OF(link));
	}
}

void tern_wait_obj_wake(struct tern_wait_obj *wait)
{
	while (!tern_list_empty(&wait->sleepers))
		tern_wakeup_signal(SLEEPER_OF(tern_list_shift(&wait->sleepers))->wakeup_fd);
	if (wait->fd_state == TERN_WAIT_FD_ARMED) {
		set_fd_state(wait, TERN_WAIT_FD_SIGNALLED);
		tern_wakeup_signal(wait->wakeup_fd);
	}
}

static int add_unused_sleeper(struct tern_wait_obj *wait)
{
	int wakeup_fd = tern_wakeup_open();
	struct sleeper *sleeper;

	if (wakeup_fd < 0)
		return wakeup_fd;
	sleeper = malloc(sizeof(*sleeper));
	if (!sleeper) {
		close(wakeup_fd);
		return -FI_ENOMEM;
	}
	sleeper->wakeup_fd = wakeup_fd;
	tern_list_append(&wait->unused_sleepers, &sleeper->node);
	return 0;
}

static void end_sleep(struct tern_wait_obj *wait, struct sleeper *sleeper)
{
	if (wait->poller)
		tern_waiting_on_wake(&wait->poller->waiting);
	tern_list_remove(&sleeper->node);
	tern_list_append(&wait->unused_sleepers, &sleeper->node);
}

/* A blocking call that has released the lock. */
struct pause {
	struct tern_wait_obj *wait;
	struct sleeper *sleeper; /* or NULL */
};

static void clean_up_cancelled(void *argument)
{
	const struct pause *pause = argument;
	struct tern_wait_obj *wait = pause->wait;

	tern_lock_take(wait->lock);
	if (pause->sleeper)
		end_sleep(wait, pause->sleeper);
	if (wait->poller)
		tern_poller_unblock(wait->poller);
	tern_lock_release(wait->lock);
}

/*
 * Lets other threads have the lock, and sleeps if there is a sleeper. This is the one place where
 * a thread is cancelled. False if a signal ended the sleep.
 */
static bool pause_unlocked(struct tern_wait_obj *wait, struct sleeper *sleeper, uint64_t timeout_ns)
{
	struct pause pause = { wait, sleeper };
	volatile bool uninterrupted = true; /* the cleanup macros use setjmp */

	tern_lock_release(wait->lock);
	pthread_cleanup_push(clean_up_cancelled, &pause);
	if (sleeper) {
		uninterrupted = tern_wakeup_wait(
			sleeper->wakeup_fd, wait->poller ? wait->poller->epoll_fd : -1, timeout_ns);
	} else {
		pthread_testcancel();
		tern_lock_yield_to_waiters(wait->lock);
	}
	pthread_cleanup_pop(false);
	tern_lock_take(wait->lock);
	return uninterrupted;
}

static int sleep_once(struct tern_wait_obj *wait, uint64_t timeout_ns)
{
	int ret = tern_list_empty(&wait->unused_sleepers) ? add_unused_sleeper(wait) : 0;
	struct sleeper *sleeper;

	if (ret)
		return ret;
	sleeper = SLEEPER_OF(tern_list_shift(&wait->unused_sleepers));
	tern_list_append(&wait->sleepers, &sleeper->node);
	if (wait->waker)
		wait->waker->armed = true;
	if (wait->poller)
		tern_waiting_on_sleep(&wait->poller->waiting);
	if (!pause_unlocked(wait, sleeper, timeout_ns))
		ret = -FI_EINTR;
	end_sleep(wait, sleeper);
	return ret;
}

static int drive(struct tern_wait_obj *wait, bool (*done)(void *argument), void *argument,
		 uint64_t deadline_ns)
{
	struct tern_poller *poller = wait->poller;
	int ret = 0;

	for (;;) {
		bool busy = poller && tern_poller_progress(poller);
		uint64_t left_ns = TERN_NEVER;

		if (done(argument))
			return 0;
		if (ret)
			return ret;
		if (deadline_ns != TERN_NEVER)
			left_ns = tern_excess(deadline_ns, tern_clock_ns());
		if (!left_ns)
			return -FI_ETIMEDOUT;
		if (busy || (poller && !tern_poller_arm(poller)))
			pause_unlocked(wait, NULL, 0);
		else
			ret = sleep_once(wait, left_ns);
	}
}

int tern_wait_obj_until(struct tern_wait_obj *wait, bool (*done)(void *argument), void *argument,
			uint64_t deadline_ns)
{
	int ret;

	if (wait->poller)
		tern_poller_block(wait->poller);
	ret = drive(wait, done, argument, deadline_ns);
	if (wait->poller)
		tern_poller_unblock(wait->poller);
	return ret;
}

/* An epoll set of wakeup_fd and the poller's descriptor, or a logged -FI_E*. */
static int open_nested_fd(struct tern_poller *poller, int wakeup_fd)
{
	int fd = tern_epoll_open(), ret;

	if (fd < 0)
		return fd;
	ret = tern_epoll_add(fd, wakeup_fd, NULL);
	if (!ret)
		ret = tern_epoll_add(fd, poller->epoll_fd, NULL);
	if (ret) {
		close(fd);
		return ret;
	}
	poller->nested_fds++;
	return fd;
}

int tern_wait_obj_open_fd(struct tern_wait_obj *wait)
{
	struct tern_poller *poller = wait->poller;
	int wakeup_fd, fd;

	if (!wait->offers_fd) {
		TERN_WARN(FI_LOG_CORE, "this object was opened without a wait object\n");
		return -FI_EINVAL;
	}
	if (wait->fd >= 0)
		return 0;
	fd = wakeup_fd = tern_wakeup_open();
	if (wakeup_fd < 0)
		return wakeup_fd;
	if (poller && (!poller->has_thread || poller->nested_fds < NESTED_FDS_MAX))
		fd = open_nested_fd(poller, wakeup_fd);
	if (fd < 0) {
		close(wakeup_fd);
		return fd;
	}
	wait->wakeup_fd = wakeup_fd;
	wait->fd = fd;
	return 0;
}

int tern_wait_obj_try(struct tern_wait_obj *wait, bool (*changed)(void *argument), void *argument)
{
	int ret = tern_wait_obj_open_fd(wait);

	if (ret)
		return ret;
	/* Unless nested, it is the thread that wakes us, and a round here would postpone that. */
	if (fd_is_nested(wait))
		tern_poller_progress(wait->poller);
	else if (wait->poller)
		tern_poller_flush(wait->poller);
	if (changed(argument) || (fd_is_nested(wait) && !tern_poller_arm(wait->poller)))
		return -FI_EAGAIN;
	if (wait->fd_state == TERN_WAIT_FD_SIGNALLED)
		tern_wakeup_clear(wait->wakeup_fd);
	set_fd_state(wait, TERN_WAIT_FD_ARMED);
	wait->waker->armed = true;
	return 0;
}
