/*
 * The kernel looks up a route for every datagram of an unconnected socket, both ways, and caches
 * it for a connected one. So while nearly all sends go to one peer, the favourite, the link keeps a
 * second socket on its port connected to that peer, and the kernel steers the peer's datagrams to
 * it. link.fd does not show those, so a dedication lasts only while nobody waits on that.
 */
#include <netinet/udp.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "util/log.h"

/* Favour gains one for a send to the favourite. Sends to others cost so much that they stay rare.
 */
#define FAVOUR_FULL 32
#define FAVOUR_COST 8

/* No interface has this index, so a socket that is bound to it gets nothing. */
#define NO_INTERFACE INT32_MAX

/* More than can reach a socket in the moment that it takes to park it. */
#define STRAGGLERS_MAX 256

/* Enough to empty a full shared socket, unless other peers keep filling it. */
#define HANDOVER_CALLS 512

/* This also unbinds the socket from its interface, which setsockopt allows only root to do. */
static bool disconnect(int fd)
{
	struct sockaddr nobody = { .sa_family = AF_UNSPEC };

	return !connect(fd, &nobody, sizeof(nobody));
}

/* Closing the socket would not do: a forked child's copy would go on taking the peer's datagrams.
 */
static bool park(int fd)
{
	return disconnect(fd) &&
	       tern_udp_set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, NO_INTERFACE);
}

/* As in a VRF, or with a link-local name. Parking would undo it. */
static bool is_bound_to_interface(int fd)
{
	int index = 0;
	socklen_t len = sizeof(index);

	return getsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index, &len) || index;
}

static bool open_dedicated(struct tern_udp *udp)
{
	int fd;

	if (is_bound_to_interface(udp->shared.fd))
		return false;
	fd = udp->dedicated.fd = tern_udp_open_socket(udp);
	/* Before Linux 5.7, only root can park a socket. */
	return fd >= 0 && park(fd) && disconnect(fd) &&
	       (!udp->link.gro || tern_udp_set_option(fd, IPPROTO_UDP, UDP_GRO, 1)) &&
	       tern_udp_bind_to_our_port(udp, fd);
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
	union tern_sockaddr peer = { udp->favourite };

	if (udp->dedicated.fd >= 0) {
		discard_stragglers(udp);
	} else if (!open_dedicated(udp)) {
		TERN_INFO(FI_LOG_EP_DATA, "cannot open a second socket for a busy peer\n");
		udp->dedication_refused = true;
		tern_udp_finish_release(udp);
		return;
	}
	udp->link.fd_always_armed = false;
	udp->dedication = TERN_UDP_DEDICATED;
	udp->handover_calls = HANDOVER_CALLS;
	if (!disconnect(udp->dedicated.fd) ||
	    connect(udp->dedicated.fd, &peer.any, udp->link.name_len))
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
	if (udp->dedication != TERN_UDP_DEDICATED)
		return;
	udp->dedication = TERN_UDP_RELEASING;
	udp->handover_calls = 0;
	udp->dedication_refused = !park(udp->dedicated.fd);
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
