/* Sleeping on file descriptors, and the eventfd (a "bell") with which another thread ends that. */
#pragma once
#include "util/base.h"

/* A close-on-exec descriptor, or a logged -FI_E*. */
int tern_bell_open(void);
void tern_bell_ring(int bell);
void tern_bell_silence(int bell);

/*
 * Sleeps until the bell has been rung, which it then silences, until other_fd (-1 for none) is
 * readable, or for timeout_ns (TERN_NEVER for ever). False if a signal ended the sleep.
 */
bool tern_bell_sleep(int bell, int other_fd, uint64_t timeout_ns);

/* Makes an epoll set watch fd for input. 0 or a logged -FI_E*. */
int tern_epoll_add(int epoll_fd, int fd, void *data);

/* Logs errno as the reason why a call failed, and returns it negated. */
int tern_system_error(const char *call);
