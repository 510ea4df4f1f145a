/*
 * Further source ports, for switches to hash onto other routes. All peers share them, so an
 * endpoint has at most TERN_SOURCE_PORTS - 1. Each opens at its first use and only sends. Once it
 * has lain unused it is closed, and its number gets another port next time.
 */
#include <unistd.h>

#include "link/udp/udp.h"
#include "util/log.h"

#define SWEEP_NS (2 * TERN_SECOND)

/* Nobody reads the socket, so it must keep neither errors nor datagrams. */
static bool make_send_only(const struct tern_udp *udp, int fd)
{
	bool ipv6 = udp->device->addr_format == FI_SOCKADDR_IN6;

	return tern_udp_set_option(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP,
				   ipv6 ? IPV6_RECVERR : IP_RECVERR, 0) &&
	       tern_udp_set_option(fd, SOL_SOCKET, SO_RCVBUF, 0);
}

/* Any port will do, even outside FI_TERN_PORT_RANGE: nothing is ever sent to it. */
static int open_port(const struct tern_udp *udp)
{
	union tern_sockaddr name = { udp->bound };
	int fd = tern_udp_open_socket(udp);

	name.in.sin_port = 0;
	if (fd >= 0 && make_send_only(udp, fd) && !bind(fd, &name.any, udp->link.name_len))
		return fd;
	TERN_INFO(FI_LOG_EP_DATA, "cannot open a further source port\n");
	if (fd >= 0)
		tern_close_uncancelled(fd);
	return -1;
}

struct tern_udp_socket *tern_udp_port(struct tern_udp *udp)
{
	struct tern_udp_socket *socket = &udp->ports[udp->tx_port];
	uint16_t bit = 1 << udp->tx_port;

	/* After a failure, it is not tried again before the next sweep. */
	if (socket->fd < 0 && !(udp->used_ports & bit))
		*socket = (struct tern_udp_socket){ .fd = open_port(udp) };
	udp->used_ports |= bit;
	udp->port_sweep_ns = tern_max(udp->port_sweep_ns, 1);
	return socket->fd < 0 ? NULL : socket;
}

void tern_udp_sweep_ports(struct tern_udp *udp, uint64_t now_ns)
{
	uint16_t kept = now_ns == TERN_NEVER ? 0 : udp->used_ports;

	if (udp->port_sweep_ns == 1 && kept)
		udp->port_sweep_ns = now_ns + SWEEP_NS;
	if (now_ns < udp->port_sweep_ns)
		return;
	for (size_t i = 1; i < TERN_SOURCE_PORTS; i++) {
		if (udp->ports[i].fd >= 0 && !(kept >> i & 1)) {
			tern_close_uncancelled(udp->ports[i].fd);
			udp->ports[i].fd = -1;
		}
	}
	udp->used_ports = 0;
	udp->port_sweep_ns = kept ? now_ns + SWEEP_NS : 0;
}
