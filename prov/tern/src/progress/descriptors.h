/*
 * The file descriptors that threads sleep on: wakeups (eventfd), timers (timerfd) and epoll sets.
 * Opening gives a close-on-exec descriptor, or a logged -FI_E*.
 */
#pragma once
#include <sys/epoll.h>

#include "util/base.h"

/* A wakeup descriptor is readable from a signal until it is cleared. */
int tern_wakeup_open(void);
void tern_wakeup_signal(int wakeup_fd);
void tern_wakeup_clear(int wakeup_fd);

/*
 * Sleeps until wakeup_fd is signalled (and then clears it), until other_fd (-1 for none) is
 * readable, or for timeout_ns (TERN_NEVER for ever). False if a POSIX signal ended the sleep.
 */
bool tern_wakeup_wait(int wakeup_fd, int other_fd, uint64_t timeout_ns);

/* A timer descriptor is readable from due_ns, on the monotonic clock, until it is set again. */
int tern_timerfd_open(void);
void tern_timerfd_set(int timer_fd, uint64_t due_ns);

int tern_epoll_open(void);

/* Makes an epoll set watch fd for input. 0 or a logged -FI_E*. */
int tern_epoll_add(int epoll_fd, int fd, void *data);
void tern_epoll_remove(int epoll_fd, int fd);

/* The events that are there now. Unlike epoll_wait, it is no cancellation point. */
int tern_epoll_ready(int epoll_fd, struct epoll_event *events, int count);

/* Logs errno as the reason why a call failed, and returns it negated. */
int tern_system_error(const char *call);
