#include "progress/wait_obj.h"

#include <unistd.h>

#include "progress/descriptors.h"
#include "progress/helping.h"
#include "util/clock.h"
#include "util/log.h"

/*
 * A wait descriptor that contains the poller's wakes the application directly, not by way of the
 * thread. But it wakes for every packet of the lane, and Linux limits how many nested epoll sets
 * may lead to one socket. So if there is a thread, only a lane's first few are nested.
 */
#define NESTED_FDS_MAX 16

/* A sleeping call. Each has its own descriptor: the first to wake would clear a shared one. */
struct sleeper {
	struct tern_list node;
	int wakeup_fd;
};

#define SLEEPER_OF(link) tern_container_of(link, struct sleeper, node)

/* While a nested descriptor is armed, the application counts as asleep on the poller's. */
static void set_fd_state(struct tern_wait_obj *wait, enum tern_wait_fd_state state)
{
	if (wait->nested && wait->fd_state == TERN_WAIT_FD_ARMED)
		tern_waiting_on_wake(&wait->poller->waiting);
	if (wait->nested && state == TERN_WAIT_FD_ARMED)
		tern_waiting_on_sleep(&wait->poller->waiting);
	wait->fd_state = state;
}

void tern_wait_obj_init(struct tern_wait_obj *wait, bool offers_fd, struct tern_lock *lock,
			struct tern_waker *waker)
{
	*wait = (struct tern_wait_obj){
		.lock = lock,
		.waker = waker,
		.offers_fd = offers_fd,
		.fd = -1,
		.wakeup_fd = -1,
	};
	tern_list_init(&wait->sleepers);
	tern_list_init(&wait->unused_sleepers);
}

static bool may_nest(const struct tern_poller *poller)
{
	return !poller->has_thread || poller->nested_fds < NESTED_FDS_MAX;
}

/* There are several lanes, and so threads, which wake a descriptor that cannot be nested again. */
static void on_moved(struct tern_lane_member *member, struct tern_lane *from)
{
	struct tern_wait_obj *wait = tern_container_of(member, struct tern_wait_obj, member);
	struct tern_poller *to = &tern_lane_of(member)->poller;

	tern_wait_obj_wake(wait);
	for (uint32_t i = 0; i < wait->sleeping_calls; i++) {
		tern_waiting_on_wake(&from->poller.waiting);
		tern_waiting_on_sleep(&to->waiting);
	}
	for (uint32_t i = 0; i < wait->blocked_calls; i++) {
		tern_poller_unblock(&from->poller);
		tern_poller_block(to);
	}
	if (wait->nested) {
		tern_epoll_remove(wait->fd, from->poller.epoll_fd);
		from->poller.nested_fds--;
		wait->nested = may_nest(to) && !tern_epoll_add(wait->fd, to->epoll_fd, NULL);
		to->nested_fds += wait->nested;
	}
	wait->lock = &tern_lane_of(member)->lock;
	wait->poller = to;
}

void tern_wait_obj_enter(struct tern_wait_obj *wait, struct tern_lane *lane)
{
	tern_lane_enter(lane, &wait->member, on_moved);
	wait->lock = &lane->lock;
	wait->poller = &lane->poller;
}

void tern_wait_obj_lock(struct tern_wait_obj *wait)
{
	if (tern_lane_of(&wait->member))
		tern_lane_lock(&wait->member);
	else
		tern_lock_take(wait->lock);
}

void tern_wait_obj_fini(struct tern_wait_obj *wait)
{
	set_fd_state(wait, TERN_WAIT_FD_IDLE);
	if (wait->poller) {
		wait->poller->nested_fds -= wait->nested;
		tern_lane_leave(&wait->member);
	}
	if (wait->fd != wait->wakeup_fd)
		close(wait->fd);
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
	wait->sleeping_calls--;
	if (wait->poller)
		tern_waiting_on_wake(&wait->poller->waiting);
	tern_list_remove(&sleeper->node);
	tern_list_append(&wait->unused_sleepers, &sleeper->node);
}

static void unblock(struct tern_wait_obj *wait)
{
	wait->blocked_calls--;
	if (wait->poller)
		tern_poller_unblock(wait->poller);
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

	tern_wait_obj_lock(wait);
	if (pause->sleeper)
		end_sleep(wait, pause->sleeper);
	unblock(wait);
	tern_lock_release(wait->lock);
}

/*
 * Lets other threads have the lock, and sleeps if there is a sleeper. This is the one place where
 * a thread is cancelled. False if a signal ended the sleep.
 */
static bool pause_unlocked(struct tern_wait_obj *wait, struct sleeper *sleeper, uint64_t timeout_ns)
{
	struct pause pause = { wait, sleeper };
	/* The cleanup macros use setjmp. */
	struct tern_lock *volatile lock = wait->lock;
	volatile int poller_fd = wait->poller ? wait->poller->epoll_fd : -1;
	volatile bool uninterrupted = true;

	tern_lock_release(lock);
	pthread_cleanup_push(clean_up_cancelled, &pause);
	if (sleeper) {
		uninterrupted = tern_wakeup_wait(sleeper->wakeup_fd, poller_fd, timeout_ns);
	} else {
		pthread_testcancel();
		tern_lock_yield_to_waiters(lock);
	}
	pthread_cleanup_pop(false);
	tern_wait_obj_lock(wait);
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
	wait->sleeping_calls++;
	if (wait->poller) {
		tern_waiting_on_sleep(&wait->poller->waiting);
		tern_helping_hand_over(tern_lane_of(&wait->member));
	}
	if (!pause_unlocked(wait, sleeper, timeout_ns))
		ret = -FI_EINTR;
	end_sleep(wait, sleeper);
	return ret;
}

static int drive(struct tern_wait_obj *wait, bool (*done)(void *argument), void *argument,
		 uint64_t deadline_ns)
{
	int ret = 0;

	for (;;) {
		struct tern_poller *poller = wait->poller;
		bool busy = poller && tern_lane_progress(tern_lane_of(&wait->member));
		uint64_t left_ns = TERN_NEVER;

		if (done(argument))
			return 0;
		if (ret)
			return ret;
		if (deadline_ns != TERN_NEVER)
			left_ns = tern_excess(deadline_ns, tern_clock_ns());
		if (!left_ns)
			return -FI_ETIMEDOUT;
		if (busy || (poller && (tern_helping_serve_all(tern_lane_of(&wait->member)) ||
					!tern_poller_arm(poller))))
			pause_unlocked(wait, NULL, 0);
		else
			ret = sleep_once(wait, left_ns);
	}
}

int tern_wait_obj_until(struct tern_wait_obj *wait, bool (*done)(void *argument), void *argument,
			uint64_t deadline_ns)
{
	int ret;

	wait->blocked_calls++;
	if (wait->poller)
		tern_poller_block(wait->poller);
	ret = drive(wait, done, argument, deadline_ns);
	unblock(wait);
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
	if (poller && may_nest(poller))
		fd = open_nested_fd(poller, wakeup_fd);
	if (fd < 0) {
		close(wakeup_fd);
		return fd;
	}
	wait->wakeup_fd = wakeup_fd;
	wait->fd = fd;
	wait->nested = fd != wakeup_fd;
	return 0;
}

int tern_wait_obj_try(struct tern_wait_obj *wait, bool (*changed)(void *argument), void *argument)
{
	int ret = tern_wait_obj_open_fd(wait);

	if (ret)
		return ret;
	/* Unless nested, it is the thread that wakes us, and a round here would postpone that. */
	if (wait->nested)
		tern_lane_progress(tern_lane_of(&wait->member));
	else if (wait->poller)
		tern_poller_flush(wait->poller);
	if (changed(argument) || (wait->nested && !tern_poller_arm(wait->poller)))
		return -FI_EAGAIN;
	if (wait->fd_state == TERN_WAIT_FD_SIGNALLED)
		tern_wakeup_clear(wait->wakeup_fd);
	set_fd_state(wait, TERN_WAIT_FD_ARMED);
	wait->waker->armed = true;
	return 0;
}

void tern_wait_obj_hand_over(struct tern_wait_obj *wait)
{
	if (!tern_lane_has_siblings(tern_lane_of(&wait->member)))
		return;
	tern_helping_hand_over(tern_lane_lock(&wait->member));
	tern_lane_unlock(&wait->member);
}
