#include "progress/thread.h"

#include <signal.h>
#include <unistd.h>

#include "progress/descriptors.h"
#include "util/clock.h"

/* The pause when the application holds or wants the lock. */
#define BACK_OFF_NS (250 * TERN_US)

/* The threads that are running, to be stopped at exit. */
static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tern_list running = { &running, &running };

static bool stopping(const struct tern_thread *thread)
{
	return atomic_load(&thread->stopping);
}

/* Makes one round, releases the lock, and sleeps for as long as nothing needs another. */
static void take_turn(struct tern_thread *thread)
{
	struct tern_poller *poller = thread->poller;
	uint64_t timeout_ns;

	if (!tern_waiting_on_thread_turn(&poller->waiting)) {
		tern_lock_release(thread->lock);
		tern_wakeup_wait(thread->wakeup_fd, -1, TERN_NEVER);
		return;
	}
	if (tern_poller_thread_round(poller) || !tern_poller_arm(poller)) {
		tern_lock_release(thread->lock);
		return;
	}
	timeout_ns = tern_waiting_on_thread_sleep(&poller->waiting, tern_clock_ns());
	tern_lock_release(thread->lock);
	tern_wakeup_wait(thread->wakeup_fd, poller->epoll_fd, timeout_ns);
}

static void *run(void *argument)
{
	struct tern_thread *thread = argument;

	pthread_setname_np(pthread_self(), "tern-progress");
	while (!stopping(thread)) {
		if (tern_clock_ns() < atomic_load(&thread->poller->takeover_ns))
			tern_wakeup_wait(thread->wakeup_fd, thread->poller->takeover_fd,
					 TERN_NEVER);
		else if (tern_lock_wanted(thread->lock) || !tern_lock_try(thread->lock))
			tern_wakeup_wait(thread->wakeup_fd, -1, BACK_OFF_NS);
		else
			take_turn(thread);
	}
	return NULL;
}

int tern_thread_start(struct tern_thread *thread, struct tern_lock *lock,
		      struct tern_poller *poller)
{
	sigset_t all, old;
	int error;

	if (thread->running)
		return 0;
	thread->lock = lock;
	thread->poller = poller;
	thread->wakeup_fd = tern_wakeup_open();
	if (thread->wakeup_fd < 0)
		return thread->wakeup_fd;

	/* The thread inherits the mask, so the application's signals never go to it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	error = pthread_create(&thread->id, NULL, run, thread);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (error) {
		close(thread->wakeup_fd);
		errno = error;
		tern_system_error("pthread_create");
		return -FI_ENOMEM;
	}
	poller->thread_wakeup_fd = thread->wakeup_fd;
	thread->running = true;
	pthread_mutex_lock(&running_lock);
	tern_list_append(&running, &thread->node);
	pthread_mutex_unlock(&running_lock);
	return 0;
}

/* Needs running_lock. */
static void join(struct tern_thread *thread)
{
	if (atomic_exchange(&thread->stopping, true))
		return;
	tern_wakeup_signal(thread->wakeup_fd);
	pthread_join(thread->id, NULL);
	tern_list_remove(&thread->node);
}

void tern_thread_stop(struct tern_thread *thread)
{
	if (!thread->running)
		return;
	pthread_mutex_lock(&running_lock);
	join(thread);
	pthread_mutex_unlock(&running_lock);
	close(thread->wakeup_fd);
	thread->running = false;
}

/* A forked child has none of its parent's threads. */
static void forget_all(void)
{
	pthread_mutex_init(&running_lock, NULL);
	tern_list_init(&running);
}

__attribute__((constructor)) static void register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, forget_all);
}

/*
 * Programs exit with domains open, and libfabric then tears down what their threads use.
 * This destructor precedes libfabric's own, since we depend on it.
 */
__attribute__((destructor)) static void stop_all(void)
{
	int cancel_state = tern_cancel_disable();

	pthread_mutex_lock(&running_lock);
	while (!tern_list_empty(&running)) {
		struct tern_thread *thread = tern_list_first(&running, struct tern_thread, node);

		join(thread);
		/* Send the held posts and delayed acks that its next round would have sent. */
		if (tern_lock_try(thread->lock)) {
			tern_poller_send_acks(thread->poller);
			tern_lock_release(thread->lock);
		}
	}
	pthread_mutex_unlock(&running_lock);
	tern_cancel_restore(cancel_state);
}
