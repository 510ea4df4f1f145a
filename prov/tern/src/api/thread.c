#include "api/thread.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/bell.h"
#include "util/clock.h"

/* The longest that a post waits to be noticed, since it makes no wake-up call. */
#define TICK_NS TERN_MS

/* Ticking goes on for this long after the last post or arrival. */
#define RECENT_NS (10 * TERN_MS)

/* The pause when the application holds or wants the lock. */
#define BACK_OFF_NS (250 * TERN_US)

/* The threads that are running, to be stopped at exit. */
static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tern_list running = { &running, &running };

static bool stopping(const struct tern_thread *thread)
{
	return atomic_load(&thread->stopping);
}

static uint64_t ns_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * TERN_SECOND + (uint64_t)time.tv_usec * TERN_US;
}

static struct tern_cpu_usage cpu_usage(uint64_t now_ns)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_SELF, &usage);
	return (struct tern_cpu_usage){
		.now_ns = now_ns,
		.cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime),
		.preemptions = (uint64_t)usage.ru_nivcsw,
	};
}

static bool absence_seems_brief(struct tern_thread *thread)
{
	uint64_t takeover_ns = atomic_load(&thread->poller->takeover_ns);
	uint64_t now_ns = tern_clock_ns();

	if (takeover_ns != thread->absence.takeover_ns)
		tern_absence_begin(&thread->absence, takeover_ns, cpu_usage(now_ns));
	return now_ns < thread->absence.brief_until_ns;
}

/* One round, then a sleep for as long as nothing needs another. Releases the lock. */
static void take_turn(struct tern_thread *thread, uint64_t *active_ns)
{
	struct tern_poller *poller = thread->poller;
	bool posted = !tern_list_empty(&poller->posted), arrived, idle;

	if (poller->blocked) {
		poller->thread_state = TERN_THREAD_PARKED;
		tern_lock_release(thread->lock);
		tern_bell_sleep(thread->bell, -1, TERN_NEVER);
		return;
	}
	poller->thread_state = TERN_THREAD_TICKING;
	arrived = tern_poller_round(poller);
	poller->thread_round_ns = tern_clock_ns();
	if (posted || poller->arrived)
		*active_ns = poller->thread_round_ns;
	poller->arrived = false;
	if (arrived || !tern_poller_arm(poller)) {
		tern_lock_release(thread->lock);
		return;
	}
	if (absence_seems_brief(thread)) {
		tern_lock_release(thread->lock);
		tern_bell_sleep(thread->bell, poller->timer_fd, TICK_NS);
		return;
	}
	idle = tern_clock_ns() - *active_ns > RECENT_NS;
	if (idle)
		poller->thread_state = TERN_THREAD_ASLEEP;
	tern_lock_release(thread->lock);
	tern_bell_sleep(thread->bell, poller->fd, idle ? TERN_NEVER : TICK_NS);
}

static void *run(void *argument)
{
	struct tern_thread *thread = argument;
	uint64_t active_ns = 0;

	pthread_setname_np(pthread_self(), "tern-progress");
	while (!stopping(thread)) {
		if (tern_clock_ns() < atomic_load(&thread->poller->takeover_ns)) {
			tern_bell_sleep(thread->bell, thread->poller->watchdog_fd, TERN_NEVER);
		} else if (tern_lock_wanted(thread->lock) || !tern_lock_try(thread->lock)) {
			tern_bell_sleep(thread->bell, -1, BACK_OFF_NS);
		} else {
			take_turn(thread, &active_ns);
		}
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
	thread->bell = tern_bell_open();
	if (thread->bell < 0)
		return thread->bell;

	/* The thread inherits the mask, so the application's signals never go to it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	error = pthread_create(&thread->id, NULL, run, thread);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (error) {
		close(thread->bell);
		errno = error;
		tern_system_error("pthread_create");
		return -FI_ENOMEM;
	}
	poller->thread_bell = thread->bell;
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
	tern_bell_ring(thread->bell);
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
	close(thread->bell);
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
		/* What it would have sent within the next millisecond. */
		if (tern_lock_try(thread->lock)) {
			tern_poller_send_acks(thread->poller);
			tern_lock_release(thread->lock);
		}
	}
	pthread_mutex_unlock(&running_lock);
	tern_cancel_restore(cancel_state);
}
