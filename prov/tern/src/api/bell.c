#include "api/bell.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

int tern_system_error(const char *call)
{
	int error = errno;

	TERN_WARN_SPARSE(FI_LOG_CORE, "%s: %s\n", call, strerror(error));
	return error > 0 ? -error : -FI_EOTHER;
}

int tern_bell_open(void)
{
	int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	return bell < 0 ? tern_system_error("eventfd") : bell;
}

void tern_bell_ring(int bell)
{
	/* Not eventfd_write, which is a cancellation point: a post can get here. */
	syscall(SYS_write, bell, &(eventfd_t){ 1 }, sizeof(eventfd_t));
}

void tern_bell_silence(int bell)
{
	eventfd_t rings;

	eventfd_read(bell, &rings);
}

bool tern_bell_sleep(int bell, int other_fd, uint64_t timeout_ns)
{
	struct pollfd fds[] = { { .fd = bell, .events = POLLIN },
				{ .fd = other_fd, .events = POLLIN } };
	struct timespec timeout = { (time_t)(timeout_ns / TERN_SECOND),
				    (long)(timeout_ns % TERN_SECOND) };

	if (ppoll(fds, TERN_COUNT_OF(fds), timeout_ns == TERN_NEVER ? NULL : &timeout, NULL) < 0)
		return errno != EINTR;
	if (fds[0].revents)
		tern_bell_silence(bell);
	return true;
}

int tern_epoll_add(int epoll_fd, int fd, void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = data };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) ? tern_system_error("epoll_ctl") : 0;
}
