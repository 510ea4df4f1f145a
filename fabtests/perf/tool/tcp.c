#include "tool/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fail.h"

#define RETRY_US 10000
#define ATTEMPT_S 2 /* so that an address that drops packets leaves time for the host's others */

static struct addrinfo *resolve(const char *host, const char *port)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *found;
	int ret = getaddrinfo(host, port, &hints, &found);

	if (ret)
		fail("cannot find host \"%s\", port %s: %s", host, port, gai_strerror(ret));
	return found;
}

static void set_option(int fd, int level, int option, int value)
{
	setsockopt(fd, level, option, &value, sizeof(value));
}

static int bind_and_listen(int fd, const struct addrinfo *address)
{
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (address->ai_family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	return bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN);
}

static int connect_briefly(int fd, const struct addrinfo *address)
{
	struct timeval limit = { .tv_sec = ATTEMPT_S };

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	return connect(fd, address->ai_addr, address->ai_addrlen);
}

/* A socket for the first of the host's addresses that `use` succeeds with, or -errno. */
static int open_first(const char *host, const char *port,
		      int (*use)(int fd, const struct addrinfo *address))
{
	struct addrinfo *addresses = resolve(host, port);
	int result = -EADDRNOTAVAIL;

	for (struct addrinfo *address = addresses; address && result < 0;
	     address = address->ai_next) {
		int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		result = fd < 0 || use(fd, address) ? -errno : fd;
		if (result >= 0)
			set_option(fd, IPPROTO_TCP, TCP_NODELAY,
				   1); /* accepted sockets inherit it */
		else if (fd >= 0)
			close(fd);
	}
	freeaddrinfo(addresses);
	return result;
}

int tcp_listen(const char *host, const char *port)
{
	int fd = open_first(host ? host : "::", port, bind_and_listen);

	if (!host && fd == -EAFNOSUPPORT)
		fd = open_first("0.0.0.0", port, bind_and_listen);
	if (fd < 0)
		fail("cannot listen on TCP port %s: %s", port, strerror(-fd));
	return fd;
}

int tcp_accept(int listener)
{
	int fd;

	do
		fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	while (fd < 0 && (errno == EINTR || errno == ECONNABORTED));
	return (int)must_sys(fd, "accept");
}

int tcp_connect(const char *host, const char *port, uint64_t timeout_ns)
{
	uint64_t deadline_ns = now_ns() + timeout_ns;
	int fd;

	while ((fd = open_first(host, port, connect_briefly)) < 0) {
		if (now_ns() > deadline_ns)
			fail("cannot reach %s on TCP port %s: %s. Is `tern-perf --server` running "
			     "there, and the port open?",
			     host, port, strerror(fd == -EINPROGRESS ? ETIMEDOUT : -fd));
		usleep(RETRY_US);
	}
	return fd;
}

void tcp_local_address(int fd, struct sockaddr_storage *address)
{
	const struct sockaddr_in6 *v6 = (const void *)address;
	struct sockaddr_in v4 = { .sin_family = AF_INET };
	socklen_t length = sizeof(*address);

	*address = (struct sockaddr_storage){ 0 };
	must_sys(getsockname(fd, (struct sockaddr *)address, &length), "getsockname");
	if (address->ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr)) {
		memcpy(&v4.sin_addr, &v6->sin6_addr.s6_addr[12], sizeof(v4.sin_addr));
		memcpy(address, &v4, sizeof(v4));
	}
}
