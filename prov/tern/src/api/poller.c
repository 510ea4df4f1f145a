#include "api/poller.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "api/bell.h"
#include "util/clock.h"

/* Up to here, asking each link costs no more than asking epoll and then the link. */
#define DIRECT_MAX 2

/* Links that one round reads. epoll rotates its list, so the others come next. */
#define EVENTS_MAX 64

/* After so many rounds without a sleep, and then so long, the application counts as polling. */
#define WATCH_ROUNDS 8
#define WATCH_NS (500 * TERN_US)

/* The sleep between rounds while epoll refuses a link. */
#define UNWATCHED_SLEEP_NS TERN_MS

#define POLLED(node, field) tern_container_of(node, struct tern_polled, field)

static bool watch(struct tern_poller *poller, struct tern_polled *polled)
{
	polled->link->unwatched = false;
	if (!polled->watched)
		polled->watched = !tern_epoll_add(poller->fd, polled->link->fd, polled);
	poller->watching = true;
	return polled->watched;
}

static void unwatch(struct tern_poller *poller, struct tern_polled *polled)
{
	if (polled->watched)
		epoll_ctl(poller->fd, EPOLL_CTL_DEL, polled->link->fd, NULL);
	polled->watched = false;
	polled->link->unwatched = poller->count <= DIRECT_MAX;
}

static bool is_direct(const struct tern_polled *polled)
{
	return !tern_list_empty(&polled->direct);
}

static void reschedule(struct tern_poller *poller, struct tern_polled *polled)
{
	tern_heap_move(&poller->timers, &polled->timer,
		       is_direct(polled) ? TERN_NEVER : tern_engine_due_ns(polled->engine));
}

static void choose_method(struct tern_poller *poller, struct tern_polled *polled)
{
	polled->link->unwatched = poller->count <= DIRECT_MAX && !polled->watched;
	tern_list_remove(&polled->direct);
	if (poller->count <= DIRECT_MAX || !polled->link->fd_always_armed || !watch(poller, polled))
		tern_list_append(&poller->direct, &polled->direct);
	reschedule(poller, polled);
}

static void choose_methods(struct tern_poller *poller)
{
	tern_list_for_each(node, &poller->members)
		choose_method(poller, POLLED(node, member));
}

static void arm_timer_fd(int fd, uint64_t due_ns)
{
	struct itimerspec timer = { 0 };

	if (due_ns != TERN_NEVER) {
		due_ns = tern_max(due_ns, 1); /* 0 would disarm it */
		timer.it_value.tv_sec = (time_t)(due_ns / TERN_SECOND);
		timer.it_value.tv_nsec = (long)(due_ns % TERN_SECOND);
	}
	timerfd_settime(fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

static void set_timer(struct tern_poller *poller, uint64_t due_ns)
{
	if (due_ns != poller->timer_ns)
		arm_timer_fd(poller->timer_fd, due_ns);
	poller->timer_ns = due_ns;
}

void tern_poller_postpone_takeover(struct tern_poller *poller, uint64_t now_ns)
{
	/* In this order, or the thread could spin on a timer that has already fired. */
	if (poller->threaded)
		arm_timer_fd(poller->watchdog_fd, now_ns + TERN_TAKEOVER_MAX_NS);
	atomic_store(&poller->takeover_ns, now_ns + TERN_TAKEOVER_MAX_NS);
}

static void advance_timer(struct tern_poller *poller, uint64_t due_ns)
{
	if (due_ns < poller->timer_ns)
		set_timer(poller, due_ns);
}

/* When the engine next needs a round. Even a post can disarm the link: one that is refused polls.
 */
static uint64_t arm_link(struct tern_polled *polled)
{
	return polled->link->ops->arm(polled->link) ? tern_engine_due_ns(polled->engine) : 0;
}

/* Makes fd show every arrival, and returns when a round is needed even without one. */
static uint64_t arm_links(struct tern_poller *poller)
{
	uint64_t due_ns = tern_heap_due_ns(&poller->timers);

	poller->watching = true;
	poller->rounds_awake = 0;
	tern_list_for_each(node, &poller->direct) {
		struct tern_polled *polled = POLLED(node, direct);

		if (!watch(poller, polled))
			due_ns = tern_min(due_ns, tern_clock_ns() + UNWATCHED_SLEEP_NS);
		due_ns = tern_min(due_ns, arm_link(polled));
	}
	return due_ns;
}

static void wake_thread(struct tern_poller *poller, enum tern_thread_state from)
{
	if (poller->thread_state != from)
		return;
	poller->thread_state = TERN_THREAD_TICKING;
	tern_bell_ring(poller->thread_bell);
}

int tern_poller_init(struct tern_poller *poller, bool threaded)
{
	int ret;

	*poller = (struct tern_poller){ .threaded = threaded, .timer_ns = TERN_NEVER };
	tern_list_init(&poller->posted);
	tern_list_init(&poller->may_owe_acks);
	tern_list_init(&poller->direct);
	tern_list_init(&poller->members);
	poller->fd = epoll_create1(EPOLL_CLOEXEC);
	if (poller->fd < 0)
		return tern_system_error("epoll_create1");
	poller->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (poller->timer_fd < 0) {
		ret = tern_system_error("timerfd_create");
		goto err_close_fd;
	}
	ret = tern_epoll_add(poller->fd, poller->timer_fd, NULL);
	if (ret)
		goto err_close_timer;
	poller->watchdog_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (poller->watchdog_fd < 0) {
		ret = tern_system_error("timerfd_create");
		goto err_close_timer;
	}
	return 0;

err_close_timer:
	close(poller->timer_fd);
err_close_fd:
	close(poller->fd);
	return ret;
}

void tern_poller_fini(struct tern_poller *poller)
{
	close(poller->watchdog_fd);
	close(poller->timer_fd);
	close(poller->fd);
}

int tern_poller_add(struct tern_poller *poller, struct tern_polled *polled)
{
	if (!tern_heap_insert(&poller->timers, &polled->timer, TERN_NEVER))
		return -FI_ENOMEM;
	tern_list_init(&polled->posted);
	tern_list_init(&polled->may_owe_acks);
	tern_list_init(&polled->direct);
	tern_list_init(&polled->ready);
	tern_list_append(&poller->members, &polled->member);
	if (++poller->count == DIRECT_MAX + 1)
		choose_methods(poller);
	else
		choose_method(poller, polled);
	wake_thread(poller, TERN_THREAD_ASLEEP);
	if (poller->sleepers)
		advance_timer(poller, arm_links(poller));
	return 0;
}

void tern_poller_remove(struct tern_poller *poller, struct tern_polled *polled)
{
	unwatch(poller, polled);
	tern_heap_remove(&poller->timers, &polled->timer);
	tern_list_remove(&polled->posted);
	tern_list_remove(&polled->may_owe_acks);
	tern_list_remove(&polled->direct);
	tern_list_remove(&polled->member);
	if (--poller->count == DIRECT_MAX)
		choose_methods(poller);
}

void tern_poller_alert(struct tern_poller *poller, struct tern_polled *polled)
{
	wake_thread(poller, TERN_THREAD_ASLEEP);
	if (poller->sleepers)
		advance_timer(poller, arm_link(polled));
}

static void after_sending(struct tern_poller *poller, struct tern_polled *polled)
{
	if (tern_unlikely(poller->watching)) {
		reschedule(poller, polled);
		tern_poller_alert(poller, polled);
	}
}

void tern_poller_flush(struct tern_poller *poller)
{
	while (!tern_list_empty(&poller->posted)) {
		struct tern_polled *polled = POLLED(tern_list_shift(&poller->posted), posted);

		tern_engine_flush(polled->engine);
		after_sending(poller, polled);
	}
}

void tern_poller_send_acks(struct tern_poller *poller)
{
	tern_poller_flush(poller);
	while (!tern_list_empty(&poller->may_owe_acks)) {
		struct tern_polled *polled =
			POLLED(tern_list_shift(&poller->may_owe_acks), may_owe_acks);

		tern_engine_send_acks(polled->engine);
		after_sending(poller, polled);
	}
}

void tern_poller_touch_all(struct tern_poller *poller, void (*touch)(struct tern_engine *engine))
{
	tern_list_for_each(node, &poller->members) {
		struct tern_polled *polled = POLLED(node, member);

		if (touch)
			touch(polled->engine);
		tern_poller_posted(poller, polled);
	}
}

static bool progress_engine(struct tern_poller *poller, struct tern_polled *polled)
{
	if (!tern_engine_progress(polled->engine))
		return false;
	tern_poller_may_owe_acks(poller, polled);
	return true;
}

static void mark_ready(struct tern_list *ready, struct tern_polled *polled)
{
	if (polled && !is_direct(polled) && tern_list_empty(&polled->ready))
		tern_list_append(ready, &polled->ready);
}

/* The part of a round for the engines that are not polled directly. */
static bool round_indexed(struct tern_poller *poller)
{
	struct epoll_event events[EVENTS_MAX];
	struct tern_list ready;
	bool arrived = false;
	int count;

	tern_poller_flush(poller);
	tern_list_init(&ready);
	count = epoll_wait(poller->fd, events, EVENTS_MAX, 0);
	for (int i = 0; i < count; i++)
		mark_ready(&ready, events[i].data.ptr);
	for (uint64_t now_ns = tern_clock_ns(); tern_heap_due_ns(&poller->timers) <= now_ns;) {
		struct tern_heap_node *timer = poller->timers.nodes[0];

		tern_heap_move(&poller->timers, timer, TERN_NEVER);
		mark_ready(&ready, POLLED(timer, timer));
	}
	while (!tern_list_empty(&ready)) {
		struct tern_polled *polled = POLLED(tern_list_shift(&ready), ready);

		arrived |= progress_engine(poller, polled);
		reschedule(poller, polled);
	}
	return arrived;
}

static void stop_watching(struct tern_poller *poller)
{
	tern_list_for_each(node, &poller->direct)
		unwatch(poller, POLLED(node, direct));
	poller->watching = poller->count > DIRECT_MAX;
	poller->rounds_awake = 0;
}

static void count_round_awake(struct tern_poller *poller)
{
	if (poller->rounds_awake < WATCH_ROUNDS) {
		poller->rounds_awake++;
		poller->awake_ns = tern_clock_ns();
	} else if (tern_clock_ns() - poller->awake_ns > WATCH_NS) {
		stop_watching(poller);
	}
}

bool tern_poller_round(struct tern_poller *poller)
{
	bool arrived = tern_unlikely(poller->count > DIRECT_MAX) && round_indexed(poller);

	tern_list_for_each(node, &poller->direct) {
		struct tern_polled *polled = POLLED(node, direct);

		tern_list_remove(&polled->posted);
		arrived |= progress_engine(poller, polled);
	}
	poller->arrived |= arrived;
	if (tern_likely(!poller->watching))
		return arrived;

	/* A round disarms links and moves due times, behind the back of those who sleep. */
	if (arrived)
		wake_thread(poller, TERN_THREAD_ASLEEP);
	if (poller->sleepers || poller->thread_state == TERN_THREAD_ASLEEP)
		advance_timer(poller, arm_links(poller));
	else if (!tern_list_empty(&poller->direct))
		count_round_awake(poller);
	return arrived;
}

bool tern_poller_progress(struct tern_poller *poller)
{
	tern_poller_note_round(poller, tern_clock_ns());
	return tern_poller_round(poller);
}

bool tern_poller_arm(struct tern_poller *poller)
{
	uint64_t due_ns = arm_links(poller);

	if (!due_ns)
		return false;
	set_timer(poller, due_ns);
	return true;
}

void tern_poller_block(struct tern_poller *poller)
{
	poller->blocked++;
}

void tern_poller_unblock(struct tern_poller *poller)
{
	if (!--poller->blocked)
		wake_thread(poller, TERN_THREAD_PARKED);
}
