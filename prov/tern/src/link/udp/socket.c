/* The options of the udp link's sockets. */
#include <errno.h>
#include <netinet/ip.h>
#include <rdma/fabric.h>
#include <unistd.h>

#include "link/udp/udp.h"

bool tern_udp_set_option(int fd, int level, int name, int value)
{
	return !setsockopt(fd, level, name, &value, sizeof(value));
}

/* PMTUDISC_PROBE never fragments and ignores ICMP's word on the path: the transport probes it. */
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

static bool size_buffers(int fd, int bytes)
{
	return !bytes || (tern_udp_set_option(fd, SOL_SOCKET, SO_RCVBUF, bytes) &&
			  tern_udp_set_option(fd, SOL_SOCKET, SO_SNDBUF, bytes));
}

int tern_udp_open_socket(const struct tern_udp *udp)
{
	bool ipv6 = udp->device->addr_format == FI_SOCKADDR_IN6;
	int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	if (fd < 0)
		return -errno;
	if (set_ip_options(fd, ipv6, udp->dscp) &&
	    tern_udp_set_option(fd, SOL_SOCKET, SO_TIMESTAMPNS, 1) &&
	    size_buffers(fd, (int)udp->socket_buffer_bytes))
		return fd;
	error = errno;
	close(fd);
	return -error;
}
