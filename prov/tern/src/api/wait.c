#include "api/wait.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "api/bell.h"
#include "api/fid.h"
#include "util/clock.h"

/*
 * A descriptor that includes the links saves a hand-over from the thread, but wakes for every
 * packet of the domain, and Linux limits how many nested epoll sets may lead to one socket. So with
 * a thread to fall back on, only a domain's first few include them.
 */
#define LINKED_FDS_MAX 16

/* Each blocked call has its own bell: with a shared one, the first to wake would silence it. */
struct sleeper {
	struct tern_list node;
	int bell;
};

static bool fd_includes_links(const struct tern_wait *wait)
{
	return wait->fd != wait->bell;
}

static void set_fd_armed(struct tern_wait *wait, bool armed)
{
	if (wait->fd_armed != armed && fd_includes_links(wait))
		wait->poller->sleepers += armed ? 1 : -1;
	wait->fd_armed = armed;
}

int tern_wait_init(struct tern_wait *wait, enum fi_wait_obj kind, struct tern_lock *lock,
		   struct tern_poller *poller, struct tern_waker *waker)
{
	*wait = (struct tern_wait){
		.lock = lock,
		.poller = poller,
		.waker = waker,
		.offers_fd = kind == FI_WAIT_FD || kind == FI_WAIT_UNSPEC,
		.fd = -1,
		.bell = -1,
	};
	tern_list_init(&wait->sleepers);
	tern_list_init(&wait->spares);
	if (!wait->offers_fd && kind != FI_WAIT_NONE && kind != FI_WAIT_YIELD)
		return tern_unsupported(
			"a wait object other than FI_WAIT_NONE, UNSPEC, FD or YIELD");
	return 0;
}

void tern_wait_fini(struct tern_wait *wait)
{
	set_fd_armed(wait, false);
	if (fd_includes_links(wait)) {
		wait->poller->wait_fds--;
		close(wait->fd);
	}
	if (wait->bell >= 0)
		close(wait->bell);
	tern_list_for_each(node, &wait->spares) {
		struct sleeper *spare = tern_container_of(node, struct sleeper, node);

		close(spare->bell);
		free(spare);
	}
}

void tern_wait_wake(struct tern_wait *wait)
{
	while (!tern_list_empty(&wait->sleepers))
		tern_bell_ring(
			tern_container_of(tern_list_shift(&wait->sleepers), struct sleeper, node)
				->bell);
	if (wait->fd_armed) {
		set_fd_armed(wait, false);
		wait->fd_rung = true;
		tern_bell_ring(wait->bell);
	}
}

uint64_t tern_wait_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? TERN_NEVER : tern_clock_ns() + timeout_ms * TERN_MS;
}

static int add_spare(struct tern_wait *wait)
{
	int bell = tern_bell_open();
	struct sleeper *spare;

	if (bell < 0)
		return bell;
	spare = malloc(sizeof(*spare));
	if (!spare) {
		close(bell);
		return -FI_ENOMEM;
	}
	spare->bell = bell;
	tern_list_append(&wait->spares, &spare->node);
	return 0;
}

static void end_sleep(struct tern_wait *wait, struct sleeper *sleeper)
{
	if (wait->poller)
		wait->poller->sleepers--;
	tern_list_remove(&sleeper->node);
	tern_list_append(&wait->spares, &sleeper->node);
}

/* A blocked call that has released the lock. */
struct pause {
	struct tern_wait *wait;
	struct sleeper *sleeper; /* or NULL */
};

static void leave_cancelled(void *argument)
{
	const struct pause *pause = argument;
	struct tern_wait *wait = pause->wait;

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
static bool pause_unlocked(struct tern_wait *wait, struct sleeper *sleeper, uint64_t timeout_ns)
{
	struct pause pause = { wait, sleeper };
	volatile bool undisturbed = true; /* the cleanup macros use setjmp */

	tern_lock_release(wait->lock);
	pthread_cleanup_push(leave_cancelled, &pause);
	if (sleeper) {
		undisturbed = tern_bell_sleep(sleeper->bell, wait->poller ? wait->poller->fd : -1,
					      timeout_ns);
	} else {
		pthread_testcancel();
		tern_lock_yield_to_waiters(wait->lock);
	}
	pthread_cleanup_pop(false);
	tern_lock_take(wait->lock);
	return undisturbed;
}

static int sleep_once(struct tern_wait *wait, uint64_t timeout_ns)
{
	int ret = tern_list_empty(&wait->spares) ? add_spare(wait) : 0;
	struct sleeper *sleeper;

	if (ret)
		return ret;
	sleeper = tern_container_of(tern_list_shift(&wait->spares), struct sleeper, node);
	tern_list_append(&wait->sleepers, &sleeper->node);
	if (wait->waker)
		wait->waker->armed = true;
	if (wait->poller)
		wait->poller->sleepers++;
	if (!pause_unlocked(wait, sleeper, timeout_ns))
		ret = -FI_EINTR;
	end_sleep(wait, sleeper);
	return ret;
}

static int drive(struct tern_wait *wait, bool (*done)(void *argument), void *argument,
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

int tern_wait_until(struct tern_wait *wait, bool (*done)(void *argument), void *argument,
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

/* An epoll set of a bell and the poller's descriptor, or a logged -FI_E*. */
static int open_linked_fd(struct tern_poller *poller, int bell)
{
	int fd = epoll_create1(EPOLL_CLOEXEC), ret;

	if (fd < 0)
		return tern_system_error("epoll_create1");
	ret = tern_epoll_add(fd, bell, NULL);
	if (!ret)
		ret = tern_epoll_add(fd, poller->fd, NULL);
	if (ret) {
		close(fd);
		return ret;
	}
	poller->wait_fds++;
	return fd;
}

static int open_fd(struct tern_wait *wait)
{
	struct tern_poller *poller = wait->poller;
	int bell, fd;

	if (!wait->offers_fd)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CORE,
				 "this object was opened without a wait object\n");
	if (wait->fd >= 0)
		return 0;
	fd = bell = tern_bell_open();
	if (bell < 0)
		return bell;
	if (poller && (!poller->threaded || poller->wait_fds < LINKED_FDS_MAX))
		fd = open_linked_fd(poller, bell);
	if (fd < 0) {
		close(bell);
		return fd;
	}
	wait->bell = bell;
	wait->fd = fd;
	return 0;
}

int tern_wait_try(struct tern_wait *wait, bool (*changed)(void *argument), void *argument)
{
	int ret = open_fd(wait);

	if (ret)
		return ret;
	/* Without the links, leave the rounds to the thread, which the application's would delay.
	 */
	if (fd_includes_links(wait))
		tern_poller_progress(wait->poller);
	else if (wait->poller)
		tern_poller_flush(wait->poller);
	if (changed(argument) || (fd_includes_links(wait) && !tern_poller_arm(wait->poller)))
		return -FI_EAGAIN;
	if (wait->fd_rung)
		tern_bell_silence(wait->bell);
	wait->fd_rung = false;
	set_fd_armed(wait, true);
	wait->waker->armed = true;
	return 0;
}

int tern_wait_control(struct tern_wait *wait, struct fid *fid, int command, void *arg)
{
	int ret;

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return tern_no_control(fid, command, arg);
	if (!arg)
		return TERN_FAIL(FI_EINVAL, FI_LOG_CORE, "fi_control needs an argument\n");
	if (command == FI_GETWAITOBJ) {
		*(enum fi_wait_obj *)arg = wait->offers_fd ? FI_WAIT_FD : FI_WAIT_NONE;
		return 0;
	}
	if (!wait->offers_fd)
		return TERN_FAIL(FI_ENODATA, FI_LOG_CORE,
				 "FI_GETWAIT: this object has no wait object\n");
	tern_lock_take(wait->lock);
	ret = open_fd(wait);
	if (!ret)
		*(int *)arg = wait->fd;
	tern_lock_release(wait->lock);
	return ret;
}
