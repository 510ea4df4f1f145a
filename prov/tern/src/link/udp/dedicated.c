/*
 * The kernel looks up a route for every datagram of an unconnected socket, both ways, and caches
 * it for a connected one. So while nearly all sends go to one busy peer, the link keeps a
 * dedicated socket on its port connected to that peer, and the kernel steers the peer's datagrams
 * to it. link.fd does not show those, so the socket is used only while nobody waits on link.fd.
 */
#include <netinet/udp.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "util/log.h"

/* A send to the busy peer scores 1, and one to any other costs 8, so those must be rare. */
#define SCORE_MAX 32
#define SCORE_PENALTY 8

/* No interface has this index, so a socket that is bound to it gets nothing. */
#define NO_INTERFACE INT32_MAX

/* More than can reach a socket in the moment that it takes to park it. */
#define STALE_DATAGRAMS_MAX 256

/* Enough to empty a full shared socket, unless other peers keep filling it. */
#define HANDOVER_CALLS 512

/* This also unbinds the socket from its interface, which setsockopt allows only root to do. */
static bool disconnect(int fd)
{
	struct sockaddr nobody = { .sa_family = AF_UNSPEC };

	return !syscall(SYS_connect, fd, &nobody, sizeof(nobody));
}

/* Stops the socket receiving. Closing it would leave a forked child's copy taking datagrams. */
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
	udp->dedicated.unmarked = false;
	/* Before Linux 5.7, only root can park a socket. */
	return fd >= 0 && park(fd) && disconnect(fd) &&
	       (!udp->link.gro || tern_udp_set_option(fd, IPPROTO_UDP, UDP_GRO, 1)) &&
	       tern_udp_bind_to_our_port(udp, fd);
}

/* What arrived after the socket was last read has long been resent. */
static void discard_stale_datagrams(struct tern_udp *udp)
{
	for (int i = 0; i < STALE_DATAGRAMS_MAX; i++)
		if (syscall(SYS_recvfrom, udp->dedicated.fd, NULL, (size_t)0, 0, NULL, NULL) < 0)
			return;
}

static void dedicate(struct tern_udp *udp)
{
	union tern_sockaddr peer = { udp->busy_peer };

	if (udp->dedicated.fd >= 0) {
		discard_stale_datagrams(udp);
	} else if (!open_dedicated(udp)) {
		TERN_INFO(FI_LOG_EP_DATA, "cannot open a second socket for a busy peer\n");
		udp->dedicated_refused = true;
		tern_udp_finish_release(udp);
		return;
	}
	udp->link.fd_always_armed = false;
	udp->dedicated_state = TERN_UDP_DEDICATED_ON;
	udp->handover_calls = HANDOVER_CALLS;
	if (!disconnect(udp->dedicated.fd) ||
	    syscall(SYS_connect, udp->dedicated.fd, &peer.any, udp->link.name_len))
		tern_udp_release(udp);
}

void tern_udp_count_send(struct tern_udp *udp)
{
	if (tern_udp_sends_to_busy_peer(udp)) {
		if (udp->busy_score < SCORE_MAX)
			udp->busy_score++;
		else if (udp->dedicated_state == TERN_UDP_DEDICATED_OFF && udp->link.unwatched &&
			 !udp->dedicated_refused)
			dedicate(udp);
	} else if (udp->busy_score > SCORE_PENALTY) {
		udp->busy_score -= SCORE_PENALTY;
	} else {
		tern_udp_release(udp);
		udp->busy_peer = udp->tx_to;
	}
}

void tern_udp_release(struct tern_udp *udp)
{
	udp->busy_score = 0;
	if (udp->dedicated_state != TERN_UDP_DEDICATED_ON)
		return;
	udp->dedicated_state = TERN_UDP_DEDICATED_DRAINING;
	udp->handover_calls = 0;
	udp->dedicated_refused = !park(udp->dedicated.fd);
}

void tern_udp_finish_release(struct tern_udp *udp)
{
	udp->dedicated_state = TERN_UDP_DEDICATED_OFF;
	udp->link.fd_always_armed = true;
	if (udp->dedicated_refused && udp->dedicated.fd >= 0) {
		tern_close_uncancelled(udp->dedicated.fd);
		udp->dedicated.fd = -1;
	}
}
