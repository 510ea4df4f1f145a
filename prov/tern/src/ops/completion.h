/* Completions, the queues that hold them, and counters. */
#pragma once
#include <rdma/fabric.h>

#include "channel/cause.h"
#include "util/heap.h"
#include "util/pool.h"

/*
 * A completion is the first member of each operation. The operation itself joins the completion
 * queue, so completing allocates nothing and cannot fail. Its memory belongs to the domain, and may
 * outlive the endpoint.
 */
struct tern_completion {
	struct tern_completion *next;
	struct tern_pool *pool;
	void *context;
	uint64_t flags;
	uint64_t len;
	void *buf;
	uint64_t data;
	uint64_t tag;
	fi_addr_t source; /* FI_ADDR_NOTAVAIL unless known and the endpoint has FI_SOURCE */
	int err;	  /* 0, or a positive FI_E*; only then are the fields below set */
	uint64_t olen;
	struct tern_cause cause;
};

/* Wakes a sleeper: if armed is set, the next completion or count clears it and calls wake. */
struct tern_waker {
	bool armed;
	void (*wake)(struct tern_waker *waker);
};

/* Successes and errors, in the order they happened. All zeroes is an empty queue. */
struct tern_completion_queue {
	struct tern_completion *head, *tail;
	size_t count;
	struct tern_waker waker;
};

struct tern_counter {
	uint64_t value, errors;
	struct tern_waker waker;
	struct tern_heap triggers, work; /* those that wait for it, by threshold */
	size_t users;			 /* what refers to it, and so keeps it open */
	bool was_set;			 /* since its owner cleared this */
};

/* Learns that an operation has ended, however it did. It is called once, and may not post. */
struct tern_observer {
	void (*ended)(struct tern_observer *observer, const struct tern_completion *completion);
	bool counted; /* the endpoint's counter counts the operation too */
	bool silent;  /* not even an error gives an entry; deferred work then counts nothing */
};

static inline void tern_waker_fire(struct tern_waker *waker)
{
	if (tern_unlikely(waker->armed)) {
		waker->armed = false;
		waker->wake(waker);
	}
}

static inline void tern_completion_free(struct tern_completion *completion)
{
	tern_pool_put(completion->pool, completion);
}

static inline void tern_completion_queue_push(struct tern_completion_queue *queue,
					      struct tern_completion *completion)
{
	completion->next = NULL;
	if (queue->head)
		queue->tail->next = completion;
	else
		queue->head = completion;
	queue->tail = completion;
	queue->count++;
	tern_waker_fire(&queue->waker);
}

/* Frees the head, once it has been read. */
static inline void tern_completion_queue_pop(struct tern_completion_queue *queue)
{
	struct tern_completion *head = queue->head;

	TERN_ASSERT(queue->count && !head->next == (queue->count == 1));
	queue->head = head->next;
	queue->count--;
	tern_completion_free(head);
}

/* trigger.c: schedules the operations whose threshold has been reached. */
__attribute__((cold)) void tern_counter_release_triggers(struct tern_counter *counter);

static inline void tern_counter_changed(struct tern_counter *counter)
{
	if (tern_unlikely(counter->triggers.count | counter->work.count))
		tern_counter_release_triggers(counter);
	tern_waker_fire(&counter->waker);
}

static inline void tern_counter_add(struct tern_counter *counter, uint64_t value)
{
	counter->value += value;
	tern_counter_changed(counter);
}

static inline void tern_counter_set(struct tern_counter *counter, uint64_t value)
{
	counter->value = value;
	counter->was_set = true;
	tern_counter_changed(counter);
}

/* counter may be NULL. */
static inline void tern_counter_count(struct tern_counter *counter, bool failed)
{
	if (!counter)
		return;
	if (failed)
		counter->errors++;
	else
		counter->value++;
	tern_counter_changed(counter);
}

/* Allocates an operation, and initialises its completion as an empty success. May return NULL. */
static inline void *tern_completion_new(struct tern_pool *pool, void *context, uint64_t flags)
{
	struct tern_completion *completion = tern_pool_get(pool);

	if (tern_unlikely(!completion))
		return NULL;
	completion->pool = pool;
	completion->context = context;
	completion->flags = flags;
	completion->len = completion->data = completion->tag = 0;
	completion->buf = NULL;
	completion->source = FI_ADDR_NOTAVAIL;
	completion->err = 0;
	return completion;
}

/* For errors that no peer caused. */
static inline void tern_completion_set_error(struct tern_completion *completion, int err)
{
	completion->err = err;
	completion->olen = 0;
	completion->cause = (struct tern_cause){ 0 };
}

static inline void tern_completion_set_cause(struct tern_completion *completion,
					     const struct tern_cause *cause)
{
	static const int errors[TERN_CAUSE_COUNT] = {
		[TERN_CAUSE_NONE] = FI_EOTHER,
		[TERN_CAUSE_TIMED_OUT] = FI_ETIMEDOUT,
		[TERN_CAUSE_NEVER_LISTENED] = FI_ETIMEDOUT,
		[TERN_CAUSE_PORT_CLOSED] = FI_ECONNREFUSED,
		[TERN_CAUSE_RESTARTED] = FI_ECONNRESET,
		[TERN_CAUSE_RESET] = FI_ECONNRESET,
		[TERN_CAUSE_PEER_OUT_OF_ROOM] = FI_ENOMEM,
		[TERN_CAUSE_PEER_CLOSED] = FI_ESHUTDOWN,
		[TERN_CAUSE_WRONG_KEY] = FI_EACCES,
		[TERN_CAUSE_PEER_CANNOT_ENCRYPT] = FI_EACCES,
		[TERN_CAUSE_PEER_MUST_ENCRYPT] = FI_EACCES,
		[TERN_CAUSE_FORGERIES] = FI_ECONNRESET,
		[TERN_CAUSE_WRONG_VERSION] = FI_EOPNOTSUPP,
		[TERN_CAUSE_RETIRED] = FI_ECONNRESET,
		[TERN_CAUSE_WITHDRAWN] = FI_ECANCELED,
		[TERN_CAUSE_BAD_KEY] = FI_EACCES,
		[TERN_CAUSE_BAD_RANGE] = FI_EACCES,
		[TERN_CAUSE_BAD_ACCESS] = FI_EACCES,
		[TERN_CAUSE_UNSUPPORTED] = FI_EOPNOTSUPP,
		[TERN_CAUSE_PROTOCOL] = FI_EREMOTEIO,
		[TERN_CAUSE_SHARED_MEMORY] = FI_EREMOTEIO,
		[TERN_CAUSE_UNKNOWN_SOURCE] = FI_EADDRNOTAVAIL,
		[TERN_CAUSE_OLD_PEER] = FI_EOPNOTSUPP,
		[TERN_CAUSE_FENCED] = FI_ECANCELED,
		[TERN_CAUSE_MEMBER_LEFT] = FI_ECONNABORTED,
		[TERN_CAUSE_MISMATCH] = FI_EINVAL,
		[TERN_CAUSE_NO_SUCH_CONTEXT] = FI_EINVAL,
	};

	completion->err = errors[cause->kind];
	completion->olen = 0;
	completion->cause = *cause;
}

/* Queues the completion if it was asked for or is an error. Otherwise frees its operation. */
static inline void tern_completion_deliver(struct tern_completion_queue *queue,
					   struct tern_completion *completion, bool wanted)
{
	if (queue && (wanted || completion->err))
		tern_completion_queue_push(queue, completion);
	else
		tern_completion_free(completion);
}

/* The endpoint's counter, if it is to count an operation with this observer, which may be NULL. */
static inline struct tern_counter *tern_observer_counter(const struct tern_observer *observer,
							 struct tern_counter *counter)
{
	return tern_unlikely(observer) && !observer->counted ? NULL : counter;
}

static __attribute__((noinline, unused)) void
tern_completion_report_observed(struct tern_completion_queue *queue, struct tern_observer *observer,
				struct tern_completion *completion, bool wanted)
{
	if (observer->silent)
		queue = NULL;
	observer->ended(observer, completion);
	tern_completion_deliver(queue, completion, wanted);
}

/* tern_completion_deliver for an operation that may have an observer. */
static inline void tern_completion_report(struct tern_completion_queue *queue,
					  struct tern_observer *observer,
					  struct tern_completion *completion, bool wanted)
{
	if (tern_unlikely(observer))
		tern_completion_report_observed(queue, observer, completion, wanted);
	else
		tern_completion_deliver(queue, completion, wanted);
}
