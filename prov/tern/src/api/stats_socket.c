#include "api/stats_socket.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

#define BACKLOG 16

/* How long a viewer has to read its answer. */
#define ANSWER_LIMIT_NS (5 * TERN_SECOND)

/* Viewers get at most a twentieth of a core, however often they connect. */
#define PAUSE_FACTOR 19

/* A process that is out of descriptors cannot take the viewer off the backlog. */
#define ACCEPT_RETRY_NS (100 * TERN_MS)

/* Every user that a user namespace does not map appears as this one. */
#define OVERFLOW_UID 65534

void tern_stats_socket_open(struct tern_stats_socket *server)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	/* The random part keeps others from taking the name first. */
	int len = snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
			   "tern-stat/%u/%d/%08" PRIx32, geteuid(), getpid(), randombytes_random());
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*server = (struct tern_stats_socket){ .fd = fd };
	if (fd >= 0 &&
	    !bind(fd, (struct sockaddr *)&name, offsetof(struct sockaddr_un, sun_path) + 1 + len) &&
	    !listen(fd, BACKLOG))
		return;
	TERN_WARN(FI_LOG_EP_CTRL, "tern-stat will not see this process: %s\n", strerror(errno));
	tern_stats_socket_close(server);
}

static void end_answer(struct tern_stats_answer *answer)
{
	if (!answer->text)
		return;
	/* A child that was forked meanwhile has a copy of the descriptor. */
	shutdown(answer->fd, SHUT_RDWR);
	close(answer->fd);
	free(answer->text);
	*answer = (struct tern_stats_answer){ 0 };
}

void tern_stats_socket_close(struct tern_stats_socket *server)
{
	for (int i = 0; i < TERN_STATS_ANSWERS; i++)
		end_answer(&server->answers[i]);
	if (server->fd >= 0)
		close(server->fd);
	server->fd = -1;
}

uint64_t tern_stats_socket_watch(const struct tern_stats_socket *server, uint64_t now_ns,
				 struct pollfd fds[TERN_STATS_POLLED_FDS])
{
	bool pausing = now_ns < server->next_accept_ns;
	uint64_t due_ns = pausing ? server->next_accept_ns : TERN_NEVER;

	*fds++ = (struct pollfd){ .fd = pausing ? -1 : server->fd, .events = POLLIN };
	for (int i = 0; i < TERN_STATS_ANSWERS; i++) {
		const struct tern_stats_answer *answer = &server->answers[i];

		fds[i] = (struct pollfd){ .fd = answer->text ? answer->fd : -1, .events = POLLOUT };
		if (answer->text)
			due_ns = tern_min(due_ns, answer->deadline_ns);
	}
	return due_ns;
}

/* False once the answer has ended, one way or another. */
static bool send_more(struct tern_stats_answer *answer)
{
	ssize_t sent = send(answer->fd, answer->text + answer->sent, answer->len - answer->sent,
			    MSG_NOSIGNAL);

	if (sent > 0)
		answer->sent += sent;
	if ((sent < 0 && errno != EAGAIN) || answer->sent == answer->len ||
	    tern_clock_ns() >= answer->deadline_ns)
		end_answer(answer);
	return answer->text;
}

static bool may_look(int fd)
{
	struct ucred viewer;
	socklen_t len = sizeof(viewer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &viewer, &len) &&
	       viewer.uid != OVERFLOW_UID && (viewer.uid == geteuid() || viewer.uid == 0);
}

static void start_answer(struct tern_stats_socket *server, int fd, char *(*compose)(size_t *len))
{
	struct tern_stats_answer answer = { .fd = fd }, *oldest = server->answers;

	if (!may_look(fd) || !(answer.text = compose(&answer.len))) {
		close(fd);
		return;
	}
	answer.deadline_ns = tern_clock_ns() + ANSWER_LIMIT_NS;
	if (!send_more(&answer))
		return;
	for (int i = 1; i < TERN_STATS_ANSWERS; i++)
		if (server->answers[i].deadline_ns < oldest->deadline_ns)
			oldest = &server->answers[i];
	end_answer(oldest);
	*oldest = answer;
}

static uint64_t thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * TERN_SECOND + used.tv_nsec;
}

void tern_stats_socket_serve(struct tern_stats_socket *server, char *(*compose)(size_t *len))
{
	uint64_t start_cpu_ns = thread_cpu_ns();
	int fd;

	for (int i = 0; i < TERN_STATS_ANSWERS; i++)
		if (server->answers[i].text)
			send_more(&server->answers[i]);
	if (server->fd < 0 || tern_clock_ns() < server->next_accept_ns)
		return;
	fd = accept4(server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		if (errno != EAGAIN)
			server->next_accept_ns = tern_clock_ns() + ACCEPT_RETRY_NS;
		return;
	}
	start_answer(server, fd, compose);
	server->next_accept_ns =
		tern_clock_ns() + TERN_MS + PAUSE_FACTOR * (thread_cpu_ns() - start_cpu_ns);
}
