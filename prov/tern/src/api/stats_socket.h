/*
 * The socket on which a process answers tern-stat: the abstract Unix socket
 * "tern-stat/UID/PID/RANDOM", which has no file, and so goes with the process. A viewer connects,
 * and reads the answer to its end. Nothing is ever read from a viewer, and nothing waits for one.
 */
#pragma once
#include <poll.h>

#include "util/base.h"

/* Answers that did not fit the socket's buffer at once. One more ends the oldest. */
#define TERN_STATS_ANSWERS 4
#define TERN_STATS_POLLED_FDS (TERN_STATS_ANSWERS + 1)

struct tern_stats_answer {
	char *text; /* NULL: the slot is free */
	size_t len, sent;
	int fd;
	uint64_t deadline_ns;
};

struct tern_stats_socket {
	int fd; /* -1 while closed */
	uint64_t next_accept_ns;
	struct tern_stats_answer answers[TERN_STATS_ANSWERS];
};

/* On failure, which is logged, the socket stays closed. The other calls accept a closed one. */
void tern_stats_socket_open(struct tern_stats_socket *server);
void tern_stats_socket_close(struct tern_stats_socket *server);

/* Says what to poll, and returns when to call tern_stats_socket_serve at the latest. */
uint64_t tern_stats_socket_watch(const struct tern_stats_socket *server, uint64_t now_ns,
				 struct pollfd fds[TERN_STATS_POLLED_FDS]);

/*
 * Goes on with the answers, and accepts a viewer if it is this user's or root's. compose gives its
 * answer in memory from malloc, or NULL. Call it from one thread only.
 */
void tern_stats_socket_serve(struct tern_stats_socket *server, char *(*compose)(size_t *len));
