/* Names that are IPv4 or IPv6 socket addresses. */
#pragma once
#include <netinet/in.h>

#include "link/class.h"

/* Where tern_device.private holds the interface's index, which scopes link-local addresses. */
#define TERN_INET_IFINDEX 0

union tern_sockaddr {
	struct tern_addr addr;
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

extern const struct tern_name_ops tern_inet_names;

/* Hosts are IPv6 addresses, with IPv4 ones mapped, so the same code serves both families. */
struct in6_addr tern_inet_map(struct in_addr ipv4);
struct in6_addr tern_inet_host(const struct tern_addr *addr);
struct in6_addr tern_inet_subnet(struct in6_addr host, unsigned prefix_bits);
bool tern_inet_is_link_local(const struct in6_addr *host);

bool tern_inet_is_wildcard(const struct tern_addr *addr);
struct tern_addr tern_inet_with_port_of(const struct tern_addr *host,
					const struct tern_addr *other);

/* The bits of a name on the device that hold the first bits of its host. */
struct tern_addr tern_inet_mask(const struct tern_device *device, unsigned prefix_bits);

/* Makes a socket address canonical. False if it is too short, or not of the device's family. */
bool tern_inet_canonical(const struct tern_device *device, const void *name, size_t len,
			 struct tern_addr *addr);

/*
 * Calls try_bind, which returns 0 or -FI_E*, with local. If local has no port and
 * FI_TERN_PORT_RANGE is set, tries each port of the range until one is free. Logs a failure.
 */
int tern_inet_bind(const struct tern_link_domain *domain, const struct tern_addr *local,
		   int (*try_bind)(void *context, const struct tern_addr *addr), void *context);

/*
 * Closes fd if it is a socket with this name. In a forked child the number may be another file's by
 * now, or have been caught in mid-change.
 */
void tern_inet_close_inherited(int fd, const struct tern_addr *name);

/* How many bytes of full datagrams a UDP socket's receive buffer really holds; 0 on an error. */
uint32_t tern_inet_rx_capacity(int fd);
