#include "link/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "link/inet.h"
#include "util/log.h"

#define IPV4_UDP_HEADER_BYTES 28
#define IPV6_UDP_HEADER_BYTES 48

static bool has_default_route(const char *interface, bool ipv6)
{
	FILE *table = fopen(ipv6 ? "/proc/net/ipv6_route" : "/proc/net/route", "re");
	char line[256], name[IF_NAMESIZE], mask[9];
	bool found = false;

	if (!table)
		return false;
	while (!found && fgets(line, sizeof(line), table)) {
		int fields =
			ipv6 ? sscanf(line, "%*s %8s %*s %*s %*s %*s %*s %*s %*s %15s", mask, name)
			     : sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, mask);

		found = fields == 2 && !mask[strspn(mask, "0")] && !strcmp(name, interface);
	}
	fclose(table);
	return found;
}

/* 0 if the interface has disappeared since it was listed. */
static uint32_t mtu_of(const struct ifaddrs *entry)
{
	struct ifreq request = { 0 };
	int fd = socket(entry->ifa_addr->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret;

	if (fd < 0)
		return 0;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", entry->ifa_name);
	ret = ioctl(fd, SIOCGIFMTU, &request);
	close(fd);
	return ret ? 0 : request.ifr_mtu;
}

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
	snprintf(interface->device.fabric_name, TERN_DEVICE_NAME_MAX, "%s/%u", text, bits);
}

static unsigned rank_of(const struct ifaddrs *entry, const struct in6_addr *host, bool ipv6)
{
	unsigned rank = ipv6 ? TERN_RANK_IPV6 : 0;

	if (entry->ifa_flags & IFF_LOOPBACK)
		return rank | TERN_RANK_LOOPBACK;
	if (!has_default_route(entry->ifa_name, false) && !has_default_route(entry->ifa_name, true))
		rank |= TERN_RANK_NO_DEFAULT_ROUTE;
	if (tern_inet_is_link_local(host))
		rank |= TERN_RANK_LINK_LOCAL;
	if (!(entry->ifa_flags & IFF_RUNNING))
		rank |= TERN_RANK_NO_CARRIER;
	return rank;
}

/* False for an entry that cannot carry our datagrams. */
static bool describe(const struct ifaddrs *entry, struct tern_interface *interface)
{
	struct tern_device *device = &interface->device;
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
	bool ipv6 = family == AF_INET6;
	uint32_t payload;

	if (!(entry->ifa_flags & IFF_UP) || (family != AF_INET && !ipv6))
		return false;
	payload = tern_excess(mtu_of(entry), ipv6 ? IPV6_UDP_HEADER_BYTES : IPV4_UDP_HEADER_BYTES);
	if (payload < TERN_DATAGRAM_MIN) {
		TERN_INFO(FI_LOG_CORE, "skipping %s: its MTU is too small\n", entry->ifa_name);
		return false;
	}

	*device = (struct tern_device){
		.addr_format = ipv6 ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN,
		.name_len = ipv6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in),
		.max_datagram = tern_min(payload, TERN_DATAGRAM_MAX),
		.loopback = entry->ifa_flags & IFF_LOOPBACK,
		.private[TERN_INET_IFINDEX] = if_nametoindex(entry->ifa_name),
	};
	snprintf(device->domain_name, sizeof(device->domain_name), "%s", entry->ifa_name);
	tern_inet_canonical(device, entry->ifa_addr, device->name_len, &device->addr);
	interface->host = tern_inet_host(&device->addr);
	interface->rank = rank_of(entry, &interface->host, ipv6);
	name_subnet(interface, entry->ifa_netmask, ipv6);
	return true;
}

int tern_interface_each(int (*visit)(void *context, struct tern_interface *interface),
			void *context)
{
	struct tern_interface interface;
	struct ifaddrs *entries;
	int ret = 0;

	if (getifaddrs(&entries)) {
		ret = -errno;
		TERN_WARN(FI_LOG_CORE, "cannot list the interfaces: %s\n", strerror(-ret));
		return ret;
	}
	for (const struct ifaddrs *entry = entries; entry && !ret; entry = entry->ifa_next)
		if (describe(entry, &interface))
			ret = visit(context, &interface);
	freeifaddrs(entries);
	return ret;
}
