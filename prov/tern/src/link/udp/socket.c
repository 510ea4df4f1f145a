/* Opening the udp link's sockets. */
#include <errno.h>
#include <linux/pkt_sched.h>
#include <netinet/ip.h>
#include <rdma/fabric.h>
#include <unistd.h>

#include "link/udp/udp.h"

bool tern_udp_set_option(int fd, int level, int name, int value)
{
	return !setsockopt(fd, level, name, &value, sizeof(value));
}

/* PMTUDISC_PROBE never fragments and ignores ICMP's path MTU: the transport probes it. */
static bool set_ip_options(int fd, bool ipv6, uint8_t dscp)
{
	int traffic_class = dscp << 2 | IPTOS_ECN_ECT0;

	if (ipv6)
		return tern_udp_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1) &&
		       tern_udp_set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER,
					   IPV6_PMTUDISC_PROBE) &&
		       tern_udp_set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1) &&
		       tern_udp_set_option(fd, IPPROTO_IPV6, IPV6_RECVERR, 1) &&
		       tern_udp_set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) &&
		       tern_udp_set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
	return tern_udp_set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE) &&
	       tern_udp_set_option(fd, IPPROTO_IP, IP_RECVERR, 1) &&
	       tern_udp_set_option(fd, IPPROTO_IP, IP_RECVTOS, 1) &&
	       tern_udp_set_option(fd, IPPROTO_IP, IP_TOS, traffic_class);
}

/*
 * The priority in this host's queues, after RFC 4594's classes. Linux would derive it from the
 * obsolete TOS bits, which put AF21 behind CS1, and for IPv6 not at all. Setting IP_TOS resets it.
 */
static int priority_of(uint8_t dscp)
{
	static const int by_class[] = {
		TC_PRIO_BESTEFFORT,	  TC_PRIO_BULK,
		TC_PRIO_INTERACTIVE,	  TC_PRIO_INTERACTIVE_BULK,
		TC_PRIO_INTERACTIVE_BULK, TC_PRIO_INTERACTIVE,
		TC_PRIO_INTERACTIVE,	  TC_PRIO_INTERACTIVE,
	};

	return dscp << 2 == IPTOS_CLASS_CS1 ? TC_PRIO_FILLER : by_class[dscp >> 3];
}

void tern_udp_set_marking(const struct tern_udp *udp, struct tern_udp_socket *socket, bool marked)
{
	int traffic_class = udp->dscp << 2 | (marked ? IPTOS_ECN_ECT0 : 0);

	if (udp->device->addr_format == FI_SOCKADDR_IN6)
		tern_udp_set_option(socket->fd, IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
	else if (tern_udp_set_option(socket->fd, IPPROTO_IP, IP_TOS, traffic_class) && udp->dscp)
		tern_udp_set_option(socket->fd, SOL_SOCKET, SO_PRIORITY, priority_of(udp->dscp));
	socket->unmarked = !marked;
}

static bool size_buffers(int fd, int bytes)
{
	return !bytes || (tern_udp_set_option(fd, SOL_SOCKET, SO_RCVBUF, bytes) &&
			  tern_udp_set_option(fd, SOL_SOCKET, SO_SNDBUF, bytes));
}

/*
 * Unlike SO_BINDTODEVICE, this leaves the socket hearing every interface. It must: Linux answers
 * ARP for any of its addresses on any of them, so datagrams need not come in by the right one.
 */
static bool pin_to_interface(int fd, bool ipv6, uint32_t index)
{
	return tern_udp_set_option(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP,
				   ipv6 ? IPV6_UNICAST_IF : IP_UNICAST_IF, (int)htonl(index));
}

int tern_udp_open_socket(const struct tern_udp *udp)
{
	bool ipv6 = udp->device->addr_format == FI_SOCKADDR_IN6;
	int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	if (set_ip_options(fd, ipv6, udp->dscp) &&
	    (!udp->pinned || pin_to_interface(fd, ipv6, udp->device->private[TERN_INET_IFINDEX])) &&
	    tern_udp_set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1) &&
	    size_buffers(fd, (int)udp->socket_buffer_bytes)) {
		tern_udp_set_option(fd, SOL_SOCKET, SO_PRIORITY, priority_of(udp->dscp));
		return fd;
	}
	error = errno;
	tern_close_uncancelled(fd);
	return -error;
}

static bool share_port(const struct tern_udp *udp, int new_fd, bool shared)
{
	const int fds[] = { udp->shared.fd, udp->dedicated.fd, udp->spare.fd, new_fd };
	bool done = true;

	for (size_t i = 0; i < TERN_COUNT_OF(fds); i++)
		if (fds[i] >= 0 && !tern_udp_set_option(fds[i], SOL_SOCKET, SO_REUSEPORT, shared))
			done = false;
	return done;
}

/* The port is shared only around the bind, so that it stays ours alone. */
bool tern_udp_bind_to_our_port(const struct tern_udp *udp, int fd)
{
	union tern_sockaddr name = { udp->bound };
	bool bound;

	/* If the port is free, this thread is in another network namespace than the link. */
	if (!bind(fd, &name.any, udp->link.name_len) || errno != EADDRINUSE)
		return false;
	bound = share_port(udp, fd, true) && !bind(fd, &name.any, udp->link.name_len);
	return share_port(udp, fd, false) && bound;
}
