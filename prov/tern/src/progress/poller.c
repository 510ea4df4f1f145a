#include "progress/poller.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "progress/descriptors.h"
#include "util/clock.h"

/* For this many endpoints, polling each link costs no more than asking epoll and then the link. */
#define ALWAYS_POLLED_MAX 2

/* The most links that one round reads. epoll rotates its list, so the others come next. */
#define EVENTS_MAX 64

/* If epoll refuses a link, or a task has stalled, sleepers wake this often to try again. */
#define FALLBACK_POLL_NS TERN_MS

#define EP_OF(node, field) tern_container_of(node, struct tern_polled_ep, field)

static bool has_many(const struct tern_poller *poller)
{
	return poller->count > ALWAYS_POLLED_MAX;
}

static bool is_event_driven(const struct tern_polled_ep *ep)
{
	return tern_list_empty(&ep->always_polled);
}

/* Puts the link in the epoll set or takes it out, and tells the link. True if it is now in. */
static bool set_watched(struct tern_poller *poller, struct tern_polled_ep *ep, bool watched)
{
	if (watched && !ep->in_epoll_set) {
		ep->in_epoll_set = !tern_epoll_add(poller->epoll_fd, ep->link->fd, ep);
	} else if (!watched && ep->in_epoll_set) {
		tern_epoll_remove(poller->epoll_fd, ep->link->fd);
		ep->in_epoll_set = false;
	}
	ep->link->unwatched = !watched && !has_many(poller);
	return ep->in_epoll_set;
}

/* These give the time of the next round that it needs if nothing arrives: 0 for at once. */
static uint64_t arm_channels(struct tern_polled_ep *ep)
{
	if (ep->channels->ops->arm && !ep->channels->ops->arm(ep->channels))
		return 0;
	return tern_engine_due_ns(ep->engine);
}

static uint64_t arm_one(struct tern_polled_ep *ep)
{
	return ep->link->ops->arm(ep->link) ? arm_channels(ep) : 0;
}

/* The same for every endpoint. Event-driven ones need no arming. */
static uint64_t arm_all(struct tern_poller *poller)
{
	uint64_t due_ns = tern_heap_due_ns(&poller->timers);

	tern_list_for_each(node, &poller->always_polled) {
		struct tern_polled_ep *ep = EP_OF(node, always_polled);

		if (!set_watched(poller, ep, true))
			due_ns = tern_min(due_ns, tern_clock_ns() + FALLBACK_POLL_NS);
		due_ns = tern_min(due_ns, arm_one(ep));
	}
	tern_waiting_on_armed(&poller->waiting);
	if (tern_tasks_stalled(poller->tasks))
		due_ns = tern_min(due_ns, tern_clock_ns() + FALLBACK_POLL_NS);
	return tern_tasks_ready(poller->tasks) ? 0 : due_ns;
}

static void set_timer(struct tern_poller *poller, uint64_t due_ns)
{
	if (due_ns != poller->timer_ns)
		tern_timerfd_set(poller->timer_fd, due_ns);
	poller->timer_ns = due_ns;
}

static __attribute__((noinline)) void carry_out(struct tern_poller *poller, unsigned int actions,
						struct tern_polled_ep *changed)
{
	if (actions & TERN_WAKE_THREAD)
		tern_wakeup_signal(poller->thread_wakeup_fd);
	/* Even a post can disarm a link, since it may read from it. */
	if (actions & TERN_REARM)
		set_timer(poller,
			  tern_min(poller->timer_ns, changed ? arm_one(changed) : arm_all(poller)));
	if (actions & TERN_UNWATCH_LINKS) {
		tern_list_for_each(node, &poller->always_polled)
			if (!EP_OF(node, always_polled)->polled_for_now)
				set_watched(poller, EP_OF(node, always_polled), false);
	}
	if (actions & TERN_POSTPONE_TAKEOVER && poller->has_thread) {
		/* In this order, or the thread could spin on a timer that has already fired. */
		tern_timerfd_set(poller->takeover_fd, poller->waiting.takeover_ns);
		atomic_store(&poller->takeover_ns, poller->waiting.takeover_ns);
	}
}

/* changed is the only endpoint that the event touched, or NULL for any. */
static inline void act(struct tern_poller *poller, unsigned int actions,
		       struct tern_polled_ep *changed)
{
	if (tern_unlikely(actions))
		carry_out(poller, actions, changed);
}

static void reschedule(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	if (is_event_driven(ep) && ep->channels->wants_polling) {
		ep->polled_for_now = true;
		tern_list_append(&poller->always_polled, &ep->always_polled);
	}
	tern_heap_move(&poller->timers, &ep->timer,
		       is_event_driven(ep) ? arm_channels(ep) : TERN_NEVER);
}

/* Decides whether the endpoint is always polled or event-driven. */
static void choose_method(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	bool event_driven =
		has_many(poller) && ep->link->fd_always_armed && set_watched(poller, ep, true);

	ep->polled_for_now = false;
	tern_list_remove(&ep->always_polled);
	if (!event_driven) {
		tern_list_append(&poller->always_polled, &ep->always_polled);
		set_watched(poller, ep, poller->waiting.links == TERN_LINKS_WATCHED);
	}
	reschedule(poller, ep);
}

static void choose_methods(struct tern_poller *poller)
{
	tern_list_for_each(node, &poller->all)
		choose_method(poller, EP_OF(node, all));
}

int tern_poller_init(struct tern_poller *poller, struct tern_tasks *tasks, bool has_thread)
{
	int ret;

	*poller = (struct tern_poller){ .tasks = tasks,
					.has_thread = has_thread,
					.timer_ns = TERN_NEVER };
	tern_list_init(&poller->pending);
	tern_list_init(&poller->may_owe_acks);
	tern_list_init(&poller->always_polled);
	tern_list_init(&poller->all);
	ret = poller->epoll_fd = tern_epoll_open();
	if (ret < 0)
		return ret;
	ret = poller->timer_fd = tern_timerfd_open();
	if (ret < 0)
		goto err_close_epoll;
	ret = tern_epoll_add(poller->epoll_fd, poller->timer_fd, NULL);
	if (ret)
		goto err_close_timer;
	ret = poller->takeover_fd = tern_timerfd_open();
	if (ret < 0)
		goto err_close_timer;
	return 0;

err_close_timer:
	close(poller->timer_fd);
err_close_epoll:
	close(poller->epoll_fd);
	return ret;
}

void tern_poller_fini(struct tern_poller *poller)
{
	close(poller->takeover_fd);
	close(poller->timer_fd);
	close(poller->epoll_fd);
}

int tern_poller_add(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	if (!tern_heap_insert(&poller->timers, &ep->timer, TERN_NEVER))
		return -FI_ENOMEM;
	tern_list_init(&ep->pending);
	tern_list_init(&ep->may_owe_acks);
	tern_list_init(&ep->always_polled);
	tern_list_init(&ep->ready);
	tern_list_append(&poller->all, &ep->all);
	if (++poller->count == ALWAYS_POLLED_MAX + 1)
		choose_methods(poller);
	else
		choose_method(poller, ep);
	act(poller, tern_waiting_on_work(&poller->waiting), NULL);
	return 0;
}

void tern_poller_remove(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	set_watched(poller, ep, false);
	tern_heap_remove(&poller->timers, &ep->timer);
	tern_list_remove(&ep->pending);
	tern_list_remove(&ep->may_owe_acks);
	tern_list_remove(&ep->always_polled);
	tern_list_remove(&ep->all);
	if (--poller->count == ALWAYS_POLLED_MAX)
		choose_methods(poller);
}

static void note_traffic(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	if (tern_list_empty(&ep->may_owe_acks))
		tern_list_append(&poller->may_owe_acks, &ep->may_owe_acks);
}

TERN_HOT_INLINE void tern_poller_note_work(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	if (tern_list_empty(&ep->pending)) {
		tern_list_append(&poller->pending, &ep->pending);
		note_traffic(poller, ep);
	}
	act(poller, tern_waiting_on_work(&poller->waiting), ep);
}

static TERN_HOT_INLINE void mark_pending(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	tern_poller_note_work(poller, ep);
	tern_poller_run_tasks(poller);
}

void tern_poller_mark_pending(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	mark_pending(poller, ep);
}

void tern_poller_mark_all_pending(struct tern_poller *poller)
{
	tern_list_for_each(node, &poller->all)
		tern_poller_mark_pending(poller, EP_OF(node, all));
}

TERN_HOT_INLINE void tern_poller_after_post(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	uint64_t round_ns = tern_engine_last_round_ns(ep->engine);

	mark_pending(poller, ep);
	/* A long run of posts makes its own rounds. With one endpoint, that is all the progress. */
	if (poller->count == 1)
		act(poller, tern_waiting_on_app_round(&poller->waiting, round_ns), ep);
}

/* Sending starts timers. */
static void after_sending(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	if (is_event_driven(ep))
		reschedule(poller, ep);
	act(poller, tern_waiting_on_work(&poller->waiting), ep);
}

static void flush_all(struct tern_poller *poller)
{
	while (!tern_list_empty(&poller->pending)) {
		struct tern_polled_ep *ep = EP_OF(tern_list_shift(&poller->pending), pending);

		tern_engine_flush(ep->engine);
		after_sending(poller, ep);
	}
}

void tern_poller_flush_pending(struct tern_poller *poller)
{
	flush_all(poller);
	tern_poller_run_tasks(poller);
}

void tern_poller_run_ready_tasks(struct tern_poller *poller)
{
	do {
		tern_tasks_run(poller->tasks);
		flush_all(poller);
	} while (tern_tasks_ready(poller->tasks));
	if (tern_tasks_stalled(poller->tasks))
		act(poller, tern_waiting_on_work(&poller->waiting), NULL);
}

void tern_poller_send_acks(struct tern_poller *poller)
{
	tern_poller_flush(poller);
	while (!tern_list_empty(&poller->may_owe_acks)) {
		struct tern_polled_ep *ep =
			EP_OF(tern_list_shift(&poller->may_owe_acks), may_owe_acks);

		tern_engine_send_acks(ep->engine);
		after_sending(poller, ep);
	}
}

static bool poll_one(struct tern_poller *poller, struct tern_polled_ep *ep)
{
	if (!tern_engine_progress(ep->engine))
		return false;
	note_traffic(poller, ep);
	return true;
}

/* ep is NULL for the timer's event. */
static void mark_ready(struct tern_list *ready, struct tern_polled_ep *ep)
{
	if (ep && is_event_driven(ep) && tern_list_empty(&ep->ready))
		tern_list_append(ready, &ep->ready);
}

static bool poll_event_driven(struct tern_poller *poller)
{
	struct epoll_event events[EVENTS_MAX];
	struct tern_list ready;
	bool arrived = false;
	int count;

	tern_poller_flush(poller);
	tern_list_init(&ready);
	count = tern_epoll_ready(poller->epoll_fd, events, EVENTS_MAX);
	for (int i = 0; i < count; i++)
		mark_ready(&ready, events[i].data.ptr);
	for (uint64_t now_ns = tern_clock_ns(); tern_heap_due_ns(&poller->timers) <= now_ns;) {
		struct tern_heap_node *timer = poller->timers.nodes[0];

		tern_heap_move(&poller->timers, timer, TERN_NEVER);
		mark_ready(&ready, EP_OF(timer, timer));
	}
	while (!tern_list_empty(&ready)) {
		struct tern_polled_ep *ep = EP_OF(tern_list_shift(&ready), ready);

		arrived |= poll_one(poller, ep);
		reschedule(poller, ep);
	}
	return arrived;
}

static TERN_HOT_INLINE bool poll_all(struct tern_poller *poller)
{
	bool arrived = tern_unlikely(has_many(poller)) && poll_event_driven(poller);

	tern_list_for_each(node, &poller->always_polled) {
		struct tern_polled_ep *ep = EP_OF(node, always_polled);

		/* An engine's round also sends what it holds. */
		tern_list_remove(&ep->pending);
		arrived |= poll_one(poller, ep);
		if (tern_unlikely(ep->polled_for_now) && !ep->channels->wants_polling)
			choose_method(poller, ep);
	}
	tern_tasks_retry(poller->tasks);
	tern_poller_run_tasks(poller);
	return arrived;
}

/* An engine's round has just read the clock, which is a good part of what a local round costs. */
static uint64_t time_of_round(const struct tern_poller *poller)
{
	if (tern_list_empty(&poller->always_polled))
		return tern_clock_ns();
	return tern_engine_last_round_ns(EP_OF(poller->always_polled.prev, always_polled)->engine);
}

bool tern_poller_progress(struct tern_poller *poller)
{
	bool arrived = poll_all(poller);
	uint64_t now_ns = time_of_round(poller);

	act(poller, tern_waiting_on_app_round(&poller->waiting, now_ns), NULL);
	act(poller, tern_waiting_on_round_end(&poller->waiting, now_ns, arrived), NULL);
	return arrived;
}

void tern_poller_leave(struct tern_poller *poller)
{
	tern_poller_flush(poller);
	act(poller, tern_waiting_on_app_gone(&poller->waiting), NULL);
}

bool tern_poller_thread_round(struct tern_poller *poller)
{
	bool had_posts = !tern_list_empty(&poller->pending);
	bool arrived = poll_all(poller);
	uint64_t now_ns = tern_clock_ns();

	act(poller, tern_waiting_on_round_end(&poller->waiting, now_ns, arrived), NULL);
	tern_waiting_on_thread_round(&poller->waiting, now_ns, had_posts);
	return arrived;
}

bool tern_poller_arm(struct tern_poller *poller)
{
	uint64_t due_ns = arm_all(poller);

	if (!due_ns)
		return false;
	set_timer(poller, due_ns);
	return true;
}

void tern_poller_block(struct tern_poller *poller)
{
	tern_waiting_on_block(&poller->waiting);
}

void tern_poller_unblock(struct tern_poller *poller)
{
	act(poller, tern_waiting_on_unblock(&poller->waiting), NULL);
}
