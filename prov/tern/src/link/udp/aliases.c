/*
 * An endpoint that is bound to the wildcard hears every address of its host, and must answer from
 * the one that was called. The link numbers those as it meets them. Beyond TERN_ALIASES_MAX, and
 * when it speaks first, it uses its name.
 */
#include "link/udp/udp.h"

static bool is_ipv6(const struct tern_udp *udp)
{
	return udp->device->addr_format == FI_SOCKADDR_IN6;
}

bool tern_udp_enable_aliases(struct tern_udp *udp)
{
	udp->aliases[udp->alias_count++] = udp->link.name;
	udp->link.aliases = udp->aliases;
	/* A connected socket would have one address, and so would hide the others. */
	udp->dedicated_refused = true;
	return is_ipv6(udp) ? tern_udp_set_option(udp->link.fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
			    : tern_udp_set_option(udp->link.fd, IPPROTO_IP, IP_PKTINFO, 1);
}

uint8_t tern_udp_read_alias(struct tern_udp *udp, const struct cmsghdr *control)
{
	union tern_sockaddr called = { udp->link.name };
	struct in6_pktinfo ipv6;
	struct in_pktinfo ipv4;

	if (control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_PKTINFO) {
		memcpy(&ipv4, CMSG_DATA(control), sizeof(ipv4));
		called.in.sin_addr = ipv4.ipi_spec_dst;
	} else if (control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
		memcpy(&ipv6, CMSG_DATA(control), sizeof(ipv6));
		if (!IN6_IS_ADDR_MULTICAST(&ipv6.ipi6_addr))
			called.in6.sin6_addr = ipv6.ipi6_addr;
	}
	for (uint32_t i = 0; i < udp->alias_count; i++)
		if (!memcmp(&udp->aliases[i], &called.addr, sizeof(called.addr)))
			return i;
	if (udp->alias_count == TERN_ALIASES_MAX)
		return 0;
	udp->aliases[udp->alias_count] = called.addr;
	return udp->alias_count++;
}

static size_t write_control(struct cmsghdr *control, int level, int type, const void *data,
			    size_t len)
{
	control->cmsg_len = CMSG_LEN(len);
	control->cmsg_level = level;
	control->cmsg_type = type;
	memcpy(CMSG_DATA(control), data, len);
	return CMSG_SPACE(len);
}

size_t tern_udp_write_alias(const struct tern_udp *udp, struct cmsghdr *control)
{
	union tern_sockaddr from = { udp->aliases[udp->tx_alias] };
	struct in6_pktinfo ipv6 = { .ipi6_addr = from.in6.sin6_addr };
	struct in_pktinfo ipv4 = { .ipi_spec_dst = from.in.sin_addr };

	return is_ipv6(udp)
		       ? write_control(control, IPPROTO_IPV6, IPV6_PKTINFO, &ipv6, sizeof(ipv6))
		       : write_control(control, IPPROTO_IP, IP_PKTINFO, &ipv4, sizeof(ipv4));
}
