/* A snapshot of this host's network, for which the system is asked everything once. */
#pragma once
#include <ifaddrs.h>
#include <netinet/in.h>

#include "link/nic.h"

/* A network interface that is up. */
struct tern_netdev {
	struct tern_nic nic;
	unsigned index;
	bool has_default_route;
};

struct tern_host {
	struct ifaddrs *addresses;
	struct tern_netdev *netdevs; /* sorted by name */
	size_t netdev_count;
	struct tern_ipv6_state *ipv6_states; /* sorted by address */
	size_t ipv6_count;
};

/* 0 or -FI_E*, after which there is nothing to free. */
int tern_host_read(struct tern_host *host);
void tern_host_free(struct tern_host *host);

/* The interface of this name, or of an alias such as eth0:1. NULL if it is not up. */
struct tern_netdev *tern_host_netdev(const struct tern_host *host, const char *name);

/* The IFA_F_* flags of an IPv6 address of that interface. */
unsigned tern_host_ipv6_flags(const struct tern_host *host, const struct tern_netdev *netdev,
			      const struct in6_addr *address);
