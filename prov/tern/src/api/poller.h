/*
 * Drives the engines of one domain, and gives whoever waits for them one descriptor to sleep on.
 * Every call but init and fini needs the domain's lock.
 *
 * A few engines are polled directly. More are found through epoll and a heap of their due times,
 * so that a round costs one system call and what is pending. A socket in an epoll set slows the
 * arrival of every packet, so few links are in it only while someone has slept of late.
 */
#pragma once
#include <stdatomic.h>

#include "ops/engine.h"
#include "util/heap.h"
#include "util/list.h"

/* The thread takes over between these times after the application's last round. */
#define TERN_TAKEOVER_MIN_NS (400 * TERN_US)
#define TERN_TAKEOVER_MAX_NS (1500 * TERN_US)

/* An enabled endpoint. Its owner sets engine and link. */
struct tern_polled {
	struct tern_engine *engine;
	struct tern_list posted;       /* on the poller's list from a post until the next flush */
	struct tern_list may_owe_acks; /* from a post or an arrival until tern_poller_send_acks */
	struct tern_link *link;
	struct tern_list member, direct, ready;
	struct tern_heap_node timer; /* never due while polled directly */
	bool watched;		     /* the link is in the epoll set */
};

/* What it takes to get the progress thread's attention. */
enum tern_thread_state {
	TERN_THREAD_TICKING, /* nothing: it looks within a millisecond, or there is none */
	TERN_THREAD_ASLEEP,  /* on the links, with no tick; the application's traffic wakes it */
	TERN_THREAD_PARKED,  /* while a blocked call makes progress; the last to return wakes it */
};

struct tern_poller {
	struct tern_list posted, may_owe_acks, direct, members;
	_Atomic uint64_t
		takeover_ns; /* the thread stays away until then; it reads this without the lock */
	uint64_t thread_round_ns; /* when the thread last finished a round */
	bool watching;		  /* links are in the epoll set; always so while anyone sleeps */
	bool arrived;		  /* in any round since the thread last cleared this */
	uint32_t count;
	uint32_t sleepers; /* blocked calls, and wait descriptors that are armed */
	uint32_t blocked;  /* calls inside a blocking wait */
	uint32_t wait_fds; /* wait descriptors that include fd */
	uint32_t rounds_awake;
	uint64_t awake_ns; /* when rounds_awake last grew */
	enum tern_thread_state thread_state;
	bool threaded; /* the domain has a thread, or will once an endpoint is enabled */
	int thread_bell;
	int watchdog_fd; /* readable from takeover_ns on */
	int fd;		 /* readable when a round is needed, after tern_poller_arm */
	int timer_fd;
	uint64_t timer_ns;
	struct tern_heap timers;
};

/* Both return 0 or -FI_E*. */
int tern_poller_init(struct tern_poller *poller, bool threaded);
int tern_poller_add(struct tern_poller *poller, struct tern_polled *polled);
void tern_poller_remove(struct tern_poller *poller, struct tern_polled *polled);
void tern_poller_fini(struct tern_poller *poller);

/* One round of progress on every engine that needs it. True if anything arrived. */
bool tern_poller_round(struct tern_poller *poller);

/* The same, for the application's calls: it keeps the thread away. */
bool tern_poller_progress(struct tern_poller *poller);

/* Sends what posting held back, and reads nothing. */
void tern_poller_flush(struct tern_poller *poller);

/* Flushes, and sends the acks that wait for a reply to ride on. It visits no idle engine. */
void tern_poller_send_acks(struct tern_poller *poller);

/*
 * Call between a round and a sleep on fd, holding the lock since that round. False if there is work
 * now. Add to sleepers to keep it armed.
 */
bool tern_poller_arm(struct tern_poller *poller);

/* Brackets a call that drives progress until something has happened. */
void tern_poller_block(struct tern_poller *poller);
void tern_poller_unblock(struct tern_poller *poller);

/* Calls touch, unless it is NULL, on every engine, and takes it that each may now have work. */
void tern_poller_touch_all(struct tern_poller *poller, void (*touch)(struct tern_engine *engine));

void tern_poller_alert(struct tern_poller *poller, struct tern_polled *polled);

void tern_poller_postpone_takeover(struct tern_poller *poller, uint64_t now_ns);

/*
 * The application has made a round at that time. Putting a timer off once a millisecond costs it a
 * tenth of what a thread does that wakes as often on its core.
 */
static inline void tern_poller_note_round(struct tern_poller *poller, uint64_t now_ns)
{
	if (tern_unlikely(now_ns + TERN_TAKEOVER_MIN_NS >
			  atomic_load_explicit(&poller->takeover_ns, memory_order_relaxed)))
		tern_poller_postpone_takeover(poller, now_ns);
}

static inline void tern_poller_may_owe_acks(struct tern_poller *poller, struct tern_polled *polled)
{
	if (tern_list_empty(&polled->may_owe_acks))
		tern_list_append(&poller->may_owe_acks, &polled->may_owe_acks);
}

/* Call after anything but a round that may have given the engine work. */
static inline void tern_poller_posted(struct tern_poller *poller, struct tern_polled *polled)
{
	if (tern_list_empty(&polled->posted)) {
		tern_list_append(&poller->posted, &polled->posted);
		tern_poller_may_owe_acks(poller, polled);
	}
	if (tern_unlikely(poller->watching))
		tern_poller_alert(poller, polled);
}

/* The same after a post. A long run of those makes rounds of its own, all that a lone engine needs.
 */
static inline void tern_poller_after_post(struct tern_poller *poller, struct tern_polled *polled)
{
	uint64_t round_ns = tern_engine_last_round_ns(polled->engine);

	tern_poller_posted(poller, polled);
	if (poller->count == 1 && round_ns > poller->thread_round_ns)
		tern_poller_note_round(poller, round_ns);
}
