/* A lane's progress thread, which takes over when the application's progress calls stop. */
#pragma once
#include <pthread.h>

#include "progress/lock.h"
#include "progress/poller.h"

/* All zeroes is a thread that has not started. */
struct tern_thread {
	struct tern_lock *lock;
	struct tern_poller *poller;
	struct tern_list node;
	pthread_t id;
	int wakeup_fd;
	bool running;
	atomic_bool stopping;
};

/* Call with the lock held; it does nothing the second time. 0 or a logged -FI_E*. */
int tern_thread_start(struct tern_thread *thread, struct tern_lock *lock,
		      struct tern_poller *poller);

/* Call without the lock and with cancellation disabled, once nothing else uses the poller. */
void tern_thread_stop(struct tern_thread *thread);
