/*
 * The state machine of waiting: who drives progress, who sleeps, and who must be woken. The caller
 * reports each event, under its lock, and carries out the actions that come back. The machine reads
 * no clock, makes no system call, and knows nothing of endpoints or links.
 *
 * To "arm" is to make one descriptor, the poller's, become readable at the next arrival or timer.
 * A round or a post undoes that. The machine keeps it armed for as long as anyone sleeps on it.
 */
#pragma once
#include "util/base.h"

/* The progress thread takes over between these times after the application's last round. */
#define TERN_TAKEOVER_MIN_NS (400 * TERN_US)
#define TERN_TAKEOVER_MAX_NS (1500 * TERN_US)

/*
 * For TERN_TICKING_NS after the last traffic, the thread makes a round every TERN_TICK_NS, so that
 * a post needs no system call to wake it.
 */
#define TERN_TICK_NS TERN_MS
#define TERN_TICKING_NS (10 * TERN_MS)

/* Links are unwatched after this many rounds, and then this long, in which nobody has slept. */
#define TERN_UNWATCH_ROUNDS 8
#define TERN_UNWATCH_NS (500 * TERN_US)

/* A socket in an epoll set slows every arrival, so links join it only while they are slept on. */
enum tern_links_state {
	TERN_LINKS_UNWATCHED,
	TERN_LINKS_WATCHED,
};

enum tern_thread_state {
	TERN_THREAD_TICKING, /* it wakes by itself soon, or there is no thread */
	TERN_THREAD_ASLEEP,  /* on the poller's descriptor, with no timeout */
	TERN_THREAD_PARKED,  /* it leaves progress to a blocking call, until the last one returns */
};

/* Events return a set of these. */
enum tern_waiting_action {
	TERN_WAKE_THREAD = 1 << 0,
	TERN_REARM = 1 << 1, /* arm again what the event has changed */
	TERN_UNWATCH_LINKS = 1 << 2,
	TERN_POSTPONE_TAKEOVER = 1 << 3, /* tell the thread the new takeover_ns */
};

/* All zeroes is the initial state. Only the functions below change it. */
struct tern_waiting {
	enum tern_links_state links;
	enum tern_thread_state thread;
	uint32_t sleepers;	  /* the application's, on the poller's descriptor */
	uint32_t blocking_calls;  /* asleep or not */
	uint64_t takeover_ns;	  /* the thread makes no round before this */
	uint64_t thread_round_ns; /* the end of the thread's last round */
	uint64_t traffic_ns;	  /* the last round that found traffic */
	uint32_t rounds_awake;	  /* since the last arming, up to TERN_UNWATCH_ROUNDS */
	uint64_t unwatch_ns;	  /* set when rounds_awake reaches that */
};

/* A round began at round_ns. Unless that was the thread's own, the application is driving. */
unsigned int tern_waiting_on_app_round(struct tern_waiting *waiting, uint64_t round_ns);

/* The application is known to make no round soon, so the thread need not stay away. */
unsigned int tern_waiting_on_app_gone(struct tern_waiting *waiting);

/* Anyone's round has ended. */
unsigned int tern_waiting_on_round_end(struct tern_waiting *waiting, uint64_t now_ns, bool arrived);

/* Something other than a round, such as a post, may have given an endpoint work. */
unsigned int tern_waiting_on_work(struct tern_waiting *waiting);

/* Every link has been watched and armed. This precedes each sleep, the thread's too. */
void tern_waiting_on_armed(struct tern_waiting *waiting);

/* A blocking call, or an armed wait descriptor, starts and stops sleeping. */
void tern_waiting_on_sleep(struct tern_waiting *waiting);
void tern_waiting_on_wake(struct tern_waiting *waiting);

/* A blocking call, which drives progress itself, starts and returns. */
void tern_waiting_on_block(struct tern_waiting *waiting);
unsigned int tern_waiting_on_unblock(struct tern_waiting *waiting);

/* The thread has the lock. True if it is to make a round; false if it is to sleep until woken. */
bool tern_waiting_on_thread_turn(struct tern_waiting *waiting);

/* Follows tern_waiting_on_round_end for the thread's rounds. */
void tern_waiting_on_thread_round(struct tern_waiting *waiting, uint64_t now_ns, bool sent_posts);

/* The thread is about to sleep on the poller's descriptor. Gives its timeout, or TERN_NEVER. */
uint64_t tern_waiting_on_thread_sleep(struct tern_waiting *waiting, uint64_t now_ns);
