/*
 * The kernel looks up a route for every datagram of an unconnected socket, both ways, and caches
 * it for a connected one. So while nearly all sends go to one peer, the favourite, the link keeps a
 * second socket on its port connected to that peer, and the kernel steers the peer's datagrams to
 * it. link.fd does not show those, so a dedication lasts only while nobody waits on that.
 */
#include <netinet/udp.h>
#include <unistd.h>

#include "link/udp.h"
#include "util/log.h"

/* Favour gains one for a send to the favourite. Sends to others cost so much that they stay rare.
 */
#define FAVOUR_FULL 32
#define FAVOUR_COST 8

/*
 * Between dedications the socket is connected to this port of our own address, from which nothing
 * comes. Closing it would not do: a forked child's copy would go on taking the peer's datagrams.
 */
#define PARKING_PORT 1

/* More than can reach a socket in the moment that it takes to park it. */
#define STRAGGLERS_MAX 256

static bool connect_to(struct tern_udp *udp, const struct tern_addr *addr)
{
	union tern_sockaddr name = { *addr };

	return !connect(udp->dedicated.fd, &name.any, udp->link.name_len);
}

static void park(struct tern_udp *udp)
{
	union tern_sockaddr nowhere = { udp->link.name };

	_Static_assert(offsetof(struct sockaddr_in, sin_port) ==
			       offsetof(struct sockaddr_in6, sin6_port),
		       "both families keep the port in one place");
	nowhere.in.sin_port = htons(PARKING_PORT);
	udp->dedication = TERN_UDP_RELEASING;
	/* Our address is gone, so nothing arrives now. The socket is closed before it can again. */
	if (!connect_to(udp, &nowhere.addr))
		udp->dedication_refused = true;
}

static bool share_port(const struct tern_udp *udp, bool shared)
{
	return tern_udp_set_option(udp->shared.fd, SOL_SOCKET, SO_REUSEPORT, shared) &&
	       tern_udp_set_option(udp->dedicated.fd, SOL_SOCKET, SO_REUSEPORT, shared);
}

/* The port is shared only around the bind, so that it stays ours alone. Returns 0 or -errno. */
static int open_dedicated(struct tern_udp *udp)
{
	union tern_sockaddr name = { udp->link.name };
	int fd = udp->dedicated.fd = tern_udp_open_socket(udp), ret = 0;

	if (fd < 0)
		return fd;
	if ((udp->link.gro && !tern_udp_set_option(fd, IPPROTO_UDP, UDP_GRO, 1)) ||
	    !share_port(udp, true) || bind(fd, &name.any, udp->link.name_len))
		ret = -errno;
	if (!share_port(udp, false) && !ret)
		ret = -errno;
	return ret;
}

/* What arrived after the socket was last read has long been taken for lost. */
static void discard_stragglers(struct tern_udp *udp)
{
	for (int i = 0; i < STRAGGLERS_MAX; i++)
		if (recv(udp->dedicated.fd, NULL, 0, 0) < 0)
			return;
}

static void dedicate(struct tern_udp *udp)
{
	int ret = 0;

	if (udp->dedicated.fd < 0)
		ret = open_dedicated(udp);
	else
		discard_stragglers(udp);
	if (ret) {
		TERN_INFO(FI_LOG_EP_DATA, "cannot open a second socket for a busy peer: %s\n",
			  strerror(-ret));
		udp->dedication_refused = true;
		tern_udp_finish_release(udp);
		return;
	}
	udp->link.fd_always_armed = false;
	udp->dedication = TERN_UDP_DEDICATED;
	if (!connect_to(udp, &udp->favourite))
		tern_udp_release(udp);
}

void tern_udp_count_send(struct tern_udp *udp)
{
	if (tern_udp_sends_to_favourite(udp)) {
		if (udp->favour < FAVOUR_FULL)
			udp->favour++;
		else if (udp->dedication == TERN_UDP_UNDEDICATED && udp->link.unwatched &&
			 !udp->dedication_refused)
			dedicate(udp);
	} else if (udp->favour > FAVOUR_COST) {
		udp->favour -= FAVOUR_COST;
	} else {
		tern_udp_release(udp);
		udp->favourite = udp->tx_to;
	}
}

void tern_udp_release(struct tern_udp *udp)
{
	udp->favour = 0;
	if (udp->dedication == TERN_UDP_DEDICATED)
		park(udp);
}

void tern_udp_finish_release(struct tern_udp *udp)
{
	udp->dedication = TERN_UDP_UNDEDICATED;
	udp->link.fd_always_armed = true;
	if (udp->dedication_refused && udp->dedicated.fd >= 0) {
		close(udp->dedicated.fd);
		udp->dedicated.fd = -1;
	}
}
