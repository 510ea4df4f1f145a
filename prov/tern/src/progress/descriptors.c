#include "progress/descriptors.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

int tern_system_error(const char *call)
{
	int error = errno;

	TERN_WARN_SPARSE(FI_LOG_CORE, "%s: %s\n", call, strerror(error));
	return error > 0 ? -error : -FI_EOTHER;
}

static int checked(int fd, const char *call)
{
	return fd < 0 ? tern_system_error(call) : fd;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / TERN_SECOND), (long)(ns % TERN_SECOND) };
}

int tern_wakeup_open(void)
{
	return checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
}

void tern_wakeup_signal(int wakeup_fd)
{
	/* Not eventfd_write, which is a cancellation point: a post can get here. */
	syscall(SYS_write, wakeup_fd, &(eventfd_t){ 1 }, sizeof(eventfd_t));
}

void tern_wakeup_clear(int wakeup_fd)
{
	eventfd_t signals;

	eventfd_read(wakeup_fd, &signals);
}

bool tern_wakeup_wait(int wakeup_fd, int other_fd, uint64_t timeout_ns)
{
	struct pollfd fds[] = { { .fd = wakeup_fd, .events = POLLIN },
				{ .fd = other_fd, .events = POLLIN } };
	struct timespec timeout = timespec_of(timeout_ns);

	if (ppoll(fds, TERN_COUNT_OF(fds), timeout_ns == TERN_NEVER ? NULL : &timeout, NULL) < 0)
		return errno != EINTR;
	if (fds[0].revents)
		tern_wakeup_clear(wakeup_fd);
	return true;
}

int tern_timerfd_open(void)
{
	return checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
		       "timerfd_create");
}

void tern_timerfd_set(int timer_fd, uint64_t due_ns)
{
	struct itimerspec timer = { 0 };

	if (due_ns != TERN_NEVER)
		timer.it_value = timespec_of(tern_max(due_ns, 1)); /* 0 would stop the timer */
	timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

int tern_epoll_open(void)
{
	return checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
}

int tern_epoll_add(int epoll_fd, int fd, void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = data };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) ? tern_system_error("epoll_ctl") : 0;
}

void tern_epoll_remove(int epoll_fd, int fd)
{
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

int tern_epoll_ready(int epoll_fd, struct epoll_event *events, int count)
{
	return (int)syscall(SYS_epoll_pwait, epoll_fd, events, count, 0, NULL, 0);
}
