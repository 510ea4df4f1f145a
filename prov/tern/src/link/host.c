#include "link/host.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <rdma/fi_errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "util/log.h"

struct tern_ipv6_state {
	struct in6_addr address;
	unsigned index, flags;
};

static int compare_netdevs(const void *a, const void *b)
{
	const struct tern_netdev *left = a, *right = b;

	return strcmp(left->nic.name, right->nic.name);
}

static int compare_states(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct tern_ipv6_state, flags));
}

struct tern_netdev *tern_host_netdev(const struct tern_host *host, const char *name)
{
	struct tern_netdev key;

	TERN_NIC_SET(&key.nic, name, name);
	*strchrnul(key.nic.name, ':') = '\0';
	return bsearch(&key, host->netdevs, host->netdev_count, sizeof(key), compare_netdevs);
}

unsigned tern_host_ipv6_flags(const struct tern_host *host, const struct tern_netdev *netdev,
			      const struct in6_addr *address)
{
	const struct tern_ipv6_state key = { .address = *address, .index = netdev->index };
	const struct tern_ipv6_state *state =
		bsearch(&key, host->ipv6_states, host->ipv6_count, sizeof(key), compare_states);

	return state ? state->flags : 0;
}

static void describe_link_layer(struct tern_nic *nic, const struct sockaddr_ll *link)
{
	/* An InfiniBand address is longer than sll_addr, and getifaddrs leaves room for it. */
	const uint8_t *bytes = (const uint8_t *)link + offsetof(struct sockaddr_ll, sll_addr);
	size_t len = tern_min(link->sll_halen, (sizeof(nic->address) - 1) / 3), used = 0;

	for (size_t i = 0; i < len; i++)
		used += snprintf(nic->address + used, sizeof(nic->address) - used, "%s%02x",
				 i ? ":" : "", bytes[i]);
	if (link->sll_hatype == ARPHRD_ETHER)
		TERN_NIC_SET(nic, network_type, "Ethernet");
	else if (link->sll_hatype == ARPHRD_INFINIBAND)
		TERN_NIC_SET(nic, network_type, "InfiniBand");
	else if (link->sll_hatype == ARPHRD_LOOPBACK)
		TERN_NIC_SET(nic, network_type, "Loopback");
}

static void describe_netdev(struct tern_netdev *netdev, const struct ifaddrs *entry, int fd)
{
	struct ifreq request = { 0 };

	TERN_NIC_SET(&netdev->nic, name, entry->ifa_name);
	netdev->nic.state = entry->ifa_flags & IFF_RUNNING ? FI_LINK_UP : FI_LINK_DOWN;
	if (entry->ifa_addr)
		describe_link_layer(&netdev->nic, (const void *)entry->ifa_addr);
	tern_nic_query(&netdev->nic, fd);
	tern_nic_set_text(request.ifr_name, sizeof(request.ifr_name), entry->ifa_name);
	if (!ioctl(fd, SIOCGIFINDEX, &request))
		netdev->index = request.ifr_ifindex;
}

/* getifaddrs gives each interface one such entry. A tunnel's has no address. */
static bool is_netdev(const struct ifaddrs *entry)
{
	return entry->ifa_flags & IFF_UP &&
	       (!entry->ifa_addr || entry->ifa_addr->sa_family == AF_PACKET);
}

static int read_netdevs(struct tern_host *host)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	for (const struct ifaddrs *entry = host->addresses; entry; entry = entry->ifa_next)
		if (is_netdev(entry))
			describe_netdev(&host->netdevs[host->netdev_count++], entry, fd);
	close(fd);
	qsort(host->netdevs, host->netdev_count, sizeof(*host->netdevs), compare_netdevs);
	return 0;
}

static void read_default_routes(struct tern_host *host, bool ipv6)
{
	FILE *table = fopen(ipv6 ? "/proc/net/ipv6_route" : "/proc/net/route", "re");
	char line[256], name[IF_NAMESIZE], mask[9];
	struct tern_netdev *netdev;

	if (!table)
		return;
	while (fgets(line, sizeof(line), table)) {
		int fields =
			ipv6 ? sscanf(line, "%*s %8s %*s %*s %*s %*s %*s %*s %*s %15s", mask, name)
			     : sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, mask);

		if (fields == 2 && !mask[strspn(mask, "0")] &&
		    (netdev = tern_host_netdev(host, name)))
			netdev->has_default_route = true;
	}
	fclose(table);
}

/* getifaddrs does not give an address's flags. */
static void read_ipv6_states(struct tern_host *host, size_t capacity)
{
	FILE *table = fopen("/proc/net/if_inet6", "re");
	char line[256], address[33], index[9], flags[9];

	if (!table)
		return;
	while (host->ipv6_count < capacity && fgets(line, sizeof(line), table)) {
		struct tern_ipv6_state *state = &host->ipv6_states[host->ipv6_count];

		if (sscanf(line, "%32s %8s %*s %*s %8s", address, index, flags) != 3 ||
		    sodium_hex2bin(state->address.s6_addr, sizeof(state->address), address,
				   strlen(address), NULL, NULL, NULL))
			continue;
		state->index = strtoul(index, NULL, 16);
		state->flags = strtoul(flags, NULL, 16);
		host->ipv6_count++;
	}
	fclose(table);
	qsort(host->ipv6_states, host->ipv6_count, sizeof(*host->ipv6_states), compare_states);
}

static int read_details(struct tern_host *host)
{
	size_t capacity = 1;
	int ret;

	for (const struct ifaddrs *entry = host->addresses; entry; entry = entry->ifa_next)
		capacity++;
	host->netdevs = calloc(capacity, sizeof(*host->netdevs));
	host->ipv6_states = calloc(capacity, sizeof(*host->ipv6_states));
	ret = host->netdevs && host->ipv6_states ? read_netdevs(host) : -FI_ENOMEM;
	if (ret)
		return ret;
	read_default_routes(host, false);
	read_default_routes(host, true);
	read_ipv6_states(host, capacity);
	return 0;
}

int tern_host_read(struct tern_host *host)
{
	int ret;

	*host = (struct tern_host){ 0 };
	if (getifaddrs(&host->addresses))
		ret = -errno;
	else if ((ret = read_details(host)))
		tern_host_free(host);
	if (ret)
		TERN_WARN(FI_LOG_CORE, "cannot list the interfaces: %s\n", strerror(-ret));
	return ret;
}

void tern_host_free(struct tern_host *host)
{
	freeifaddrs(host->addresses);
	free(host->netdevs);
	free(host->ipv6_states);
}
