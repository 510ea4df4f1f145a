/*
 * pthread_cancel must not end a thread that holds a lock or has half closed an object. So tern acts
 * on a cancellation only where a blocking call waits, and defers it around other cancellation
 * points.
 */
#pragma once
#include <pthread.h>
#include <unistd.h>

/* Returns the state to restore. */
static inline int tern_cancel_disable(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void tern_cancel_restore(int state)
{
	pthread_setcancelstate(state, &state);
}

/* For a statement that has a cancellation point, and that a post or a poll can reach. */
#define TERN_UNCANCELLED(statement)                                                                \
	do {                                                                                       \
		int state_before = tern_cancel_disable();                                          \
		statement;                                                                         \
		tern_cancel_restore(state_before);                                                 \
	} while (0)

static inline void tern_close_uncancelled(int fd)
{
	TERN_UNCANCELLED(close(fd));
}
