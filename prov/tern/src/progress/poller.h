/*
 * Drives the endpoints of one lane, and gives whoever waits for them one descriptor to sleep on.
 * It reports what happens to the state machine in waiting.h, and makes the system calls for it.
 * Every call but init and fini needs the lane's lock.
 *
 * A round is one bounded step of progress. While there are few endpoints, each round polls them
 * all. With more, they are event-driven: a round finds those with work through epoll and a heap of
 * due times, and so costs one system call plus the work. One with traffic through shared memory is
 * polled all the same, until that has ceased.
 *
 * An engine may hold posts back to fill a batch. One rule bounds that: held posts leave the next
 * time that anyone drives the lane, by a round or a flush. The state machine sees to it that
 * someone does, if the application does not.
 */
#pragma once
#include <stdatomic.h>

#include "link/link.h"
#include "ops/engine.h"
#include "progress/waiting.h"
#include "util/heap.h"
#include "util/list.h"

/* An enabled endpoint, as the poller sees it. Its owner sets the first three. */
struct tern_polled_ep {
	struct tern_engine *engine;
	struct tern_channel_set *channels; /* the engine's */
	struct tern_link *link;
	/* Nodes of the poller's lists of the same names, and of one round's list of work. */
	struct tern_list pending, may_owe_acks, always_polled, all, ready;
	struct tern_heap_node timer; /* never due unless the endpoint is event-driven */
	bool in_epoll_set;
	bool polled_for_now; /* always polled only while its channels want that */
};

struct tern_poller {
	struct tern_list pending;	/* endpoints that may hold posts or other new work */
	struct tern_list may_owe_acks;	/* those with traffic since tern_poller_send_acks */
	struct tern_list always_polled; /* those that are not event-driven */
	struct tern_list all;
	uint32_t count;
	struct tern_waiting waiting;
	struct tern_tasks *tasks;

	int epoll_fd;	     /* of the links and timer_fd; once armed, readable when work is due */
	uint32_t nested_fds; /* wait descriptors that contain epoll_fd */
	int timer_fd;
	uint64_t timer_ns; /* what timer_fd is set to */
	struct tern_heap timers;

	bool has_thread; /* or will, once an endpoint is enabled */
	int thread_wakeup_fd;
	_Atomic uint64_t takeover_ns; /* a copy of waiting's, to be read without the lock */
	int takeover_fd;	      /* readable from takeover_ns on */
};

/* Both return 0 or -FI_E*. */
int tern_poller_init(struct tern_poller *poller, struct tern_tasks *tasks, bool has_thread);
int tern_poller_add(struct tern_poller *poller, struct tern_polled_ep *ep);
void tern_poller_remove(struct tern_poller *poller, struct tern_polled_ep *ep);
void tern_poller_fini(struct tern_poller *poller);

/* After this, adding so many endpoints at once cannot fail. False without memory. */
static inline bool tern_poller_reserve(struct tern_poller *poller, uint32_t count)
{
	return tern_heap_reserve(&poller->timers, count);
}

/* Flushes, and lets the progress thread take over at once. */
void tern_poller_leave(struct tern_poller *poller);

/* A round by the application, which postpones the thread's takeover. True if anything arrived. */
bool tern_poller_progress(struct tern_poller *poller);

/* A round by the progress thread. True if anything arrived. */
bool tern_poller_thread_round(struct tern_poller *poller);

void tern_poller_flush_pending(struct tern_poller *poller);

/* Sends held posts, and reads nothing. Usually there are none. */
static inline void tern_poller_flush(struct tern_poller *poller)
{
	if (!tern_list_empty(&poller->pending))
		tern_poller_flush_pending(poller);
}

__attribute__((noinline)) void tern_poller_run_ready_tasks(struct tern_poller *poller);

/* Runs the ready tasks, and sends what they post. Rounds, flushes and marking all end with this. */
static TERN_HOT_INLINE void tern_poller_run_tasks(struct tern_poller *poller)
{
	if (tern_unlikely(tern_tasks_ready(poller->tasks)))
		tern_poller_run_ready_tasks(poller);
}

/* Flushes, and sends the delayed acks. It visits no idle endpoint. */
void tern_poller_send_acks(struct tern_poller *poller);

/* Call one of these after anything but a round that may have given an engine work. */
void tern_poller_after_post(struct tern_poller *poller, struct tern_polled_ep *ep);
void tern_poller_mark_pending(struct tern_poller *poller, struct tern_polled_ep *ep);
void tern_poller_mark_all_pending(struct tern_poller *poller);

/* tern_poller_mark_pending from inside an engine's call: it runs no task. */
void tern_poller_note_work(struct tern_poller *poller, struct tern_polled_ep *ep);

/*
 * Call between a round and a sleep on epoll_fd, holding the lock since that round. False if there
 * is work now. It stays armed between tern_waiting_on_sleep and tern_waiting_on_wake.
 */
bool tern_poller_arm(struct tern_poller *poller);

/* These bracket a blocking call. */
void tern_poller_block(struct tern_poller *poller);
void tern_poller_unblock(struct tern_poller *poller);
