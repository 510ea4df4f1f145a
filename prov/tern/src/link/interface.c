#include "link/interface.h"

#include <arpa/inet.h>
#include <linux/if_addr.h>
#include <net/if.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/host.h"
#include "link/inet.h"
#include "util/log.h"

#define IPV4_UDP_HEADER_BYTES 28
#define IPV6_UDP_HEADER_BYTES 48

static void name_subnet(struct tern_interface *interface, const struct sockaddr *netmask, bool ipv6)
{
	union tern_sockaddr mask = { 0 };
	char text[INET6_ADDRSTRLEN];
	struct in6_addr subnet;
	unsigned bits = 0;

	if (netmask)
		memcpy(&mask, netmask, interface->device.name_len);
	if (ipv6) {
		for (size_t i = 0; i < TERN_COUNT_OF(subnet.s6_addr32); i++)
			bits += __builtin_popcount(mask.in6.sin6_addr.s6_addr32[i]);
		subnet = tern_inet_subnet(interface->host, bits);
		inet_ntop(AF_INET6, &subnet, text, sizeof(text));
	} else {
		bits = __builtin_popcount(mask.in.sin_addr.s_addr);
		subnet = tern_inet_subnet(interface->host, 96 + bits);
		inet_ntop(AF_INET, &subnet.s6_addr32[3], text, sizeof(text));
	}
	interface->device.network_mask =
		tern_inet_mask(&interface->device, ipv6 ? bits : 96 + bits);
	snprintf(interface->device.fabric_name, TERN_DEVICE_NAME_MAX, "%s/%u", text, bits);
}

static unsigned rank_of(const struct tern_interface *interface, const struct tern_netdev *netdev,
			unsigned ipv6_flags)
{
	unsigned rank = interface->device.addr_format == FI_SOCKADDR_IN6 ? TERN_RANK_IPV6 : 0;

	if (interface->device.loopback)
		return rank | TERN_RANK_LOOPBACK;
	if (ipv6_flags & IFA_F_TEMPORARY)
		rank |= TERN_RANK_TEMPORARY;
	/* RFC 4429 has an optimistic address treated like a deprecated one. */
	if (ipv6_flags & (IFA_F_DEPRECATED | IFA_F_OPTIMISTIC))
		rank |= TERN_RANK_DEPRECATED;
	if (!netdev->has_default_route)
		rank |= TERN_RANK_NO_DEFAULT_ROUTE;
	if (tern_inet_is_link_local(&interface->host))
		rank |= TERN_RANK_LINK_LOCAL;
	if (netdev->nic.state != FI_LINK_UP)
		rank |= TERN_RANK_NO_CARRIER;
	return rank;
}

/* An address cannot be bound until duplicate address detection has passed it. */
static bool is_tentative(unsigned ipv6_flags)
{
	return ipv6_flags & IFA_F_DADFAILED ||
	       (ipv6_flags & (IFA_F_TENTATIVE | IFA_F_OPTIMISTIC)) == IFA_F_TENTATIVE;
}

/* False for an entry that cannot carry our datagrams. */
static bool describe(const struct tern_host *host, const struct ifaddrs *entry,
		     struct tern_interface *interface)
{
	const struct tern_netdev *netdev = tern_host_netdev(host, entry->ifa_name);
	struct tern_device *device = &interface->device;
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
	bool ipv6 = family == AF_INET6;
	unsigned ipv6_flags;
	uint32_t payload;

	if (!netdev || (family != AF_INET && !ipv6))
		return false;
	payload =
		tern_excess(netdev->nic.mtu, ipv6 ? IPV6_UDP_HEADER_BYTES : IPV4_UDP_HEADER_BYTES);
	if (payload < TERN_DATAGRAM_MIN) {
		TERN_INFO(FI_LOG_CORE, "skipping %s: its MTU is too small\n", entry->ifa_name);
		return false;
	}

	*device = (struct tern_device){
		.addr_format = ipv6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN,
		.name_len = ipv6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in),
		.max_datagram = tern_min(payload, TERN_DATAGRAM_MAX),
		.loopback = entry->ifa_flags & IFF_LOOPBACK,
		.nic = netdev->nic,
		.private[TERN_INET_IFINDEX] = netdev->index,
	};
	snprintf(device->domain_name, sizeof(device->domain_name), "%s", entry->ifa_name);
	tern_inet_canonical(device, entry->ifa_addr, device->name_len, &device->addr);
	interface->host = tern_inet_host(&device->addr);
	ipv6_flags = ipv6 ? tern_host_ipv6_flags(host, netdev, &interface->host) : 0;
	if (is_tentative(ipv6_flags)) {
		TERN_INFO(FI_LOG_CORE, "skipping a tentative address of %s\n", entry->ifa_name);
		return false;
	}
	interface->rank = rank_of(interface, netdev, ipv6_flags);
	name_subnet(interface, entry->ifa_netmask, ipv6);
	return true;
}

int tern_interface_list(struct tern_interface **interfaces, size_t *count)
{
	struct tern_host host;
	size_t capacity = 1;
	int ret = tern_host_read(&host);

	if (ret)
		return ret;
	for (const struct ifaddrs *entry = host.addresses; entry; entry = entry->ifa_next)
		capacity++;
	*count = 0;
	*interfaces = calloc(capacity, sizeof(**interfaces));
	for (const struct ifaddrs *entry = host.addresses; *interfaces && entry;
	     entry = entry->ifa_next)
		*count += describe(&host, entry, &(*interfaces)[*count]);
	tern_host_free(&host);
	return *interfaces ? 0 : -FI_ENOMEM;
}
