/*
 * A datagram that waits for its neighbour's address takes up the send buffer, for 3 s if that host
 * is off. A few such hosts would block the socket for all peers. So when the buffer stops draining,
 * the link sends through a spare socket on the same port, and replaces that if it blocks too.
 */
#include <unistd.h>

#include "link/udp/udp.h"
#include "util/log.h"

/* Longer than a full GSO batch takes at 100 Mbit/s. Once one socket has blocked, wait less. */
#define FIRST_BLOCKED_NS (10 * TERN_MS)
#define NEXT_BLOCKED_NS TERN_MS

/* By then the kernel has given up on the neighbours that blocked the shared socket. */
#define SPARE_LIFE_NS (5 * TERN_SECOND)

#define DISCARD_PORT 9

/* Connected to an address that never sends, it gets none of the port's datagrams or errors. */
static bool make_send_only(const struct tern_udp *udp, int fd)
{
	union tern_sockaddr nobody = { udp->link.name };

	nobody.in.sin_port = htons(DISCARD_PORT); /* where IPv6 has its port too */
	return !syscall(SYS_connect, fd, &nobody.any, udp->link.name_len);
}

void tern_udp_close_spare(struct tern_udp *udp)
{
	if (udp->spare.fd >= 0)
		tern_close_uncancelled(udp->spare.fd);
	udp->spare.fd = -1;
}

static void replace_spare(struct tern_udp *udp, uint64_t now_ns)
{
	int fd;

	tern_udp_release(udp);
	tern_udp_close_spare(udp);
	fd = tern_udp_open_socket(udp);
	if (fd >= 0 && tern_udp_bind_to_our_port(udp, fd) && make_send_only(udp, fd)) {
		udp->spare = (struct tern_udp_socket){ .fd = fd };
		udp->spare_until_ns = now_ns + SPARE_LIFE_NS;
		return;
	}
	TERN_WARN_SPARSE(FI_LOG_EP_DATA, "the send buffer is stuck, and no spare socket opens\n");
	if (fd >= 0)
		tern_close_uncancelled(fd);
}

void tern_udp_retry_backlog(struct tern_udp *udp, uint64_t now_ns)
{
	if (udp->spare.fd >= 0 && now_ns >= udp->spare_until_ns)
		tern_udp_close_spare(udp);
	if (udp->link.backlogged)
		tern_udp_flush(udp);
	if (!udp->link.backlogged)
		return;
	if (!udp->blocked_since_ns) {
		udp->blocked_since_ns = now_ns;
	} else if (now_ns - udp->blocked_since_ns >=
		   (udp->spare.fd < 0 ? FIRST_BLOCKED_NS : NEXT_BLOCKED_NS)) {
		udp->blocked_since_ns = now_ns;
		/* A further port that is stuck just loses its batch. */
		if (udp->tx_port) {
			udp->link.send_errors += udp->tx_count - udp->tx_next;
			udp->tx_next = udp->tx_count;
		} else {
			replace_spare(udp, now_ns);
		}
		tern_udp_flush(udp);
	}
}
