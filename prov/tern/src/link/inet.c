#include "link/inet.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/log.h"

_Static_assert(sizeof(union tern_sockaddr) == TERN_ADDR_MAX, "a socket address fits a name");
_Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
	       "in.sin_port serves both families");

static sa_family_t family_of(const struct tern_device *device)
{
	return device->addr_format == FI_SOCKADDR_IN ? AF_INET : AF_INET6;
}

static uint16_t port_of(const struct tern_addr *addr)
{
	union tern_sockaddr name = { *addr };

	return ntohs(name.in.sin_port);
}

static struct tern_addr with_port(const struct tern_addr *addr, uint16_t service)
{
	union tern_sockaddr name = { *addr };

	name.in.sin_port = htons(service);
	return name.addr;
}

struct tern_addr tern_inet_with_port_of(const struct tern_addr *host, const struct tern_addr *other)
{
	return with_port(host, port_of(other));
}

bool tern_device_has_ports(const struct tern_device *device)
{
	return device->class->names == &tern_inet_names;
}

uint16_t tern_device_port(const struct tern_addr *addr)
{
	return port_of(addr);
}

bool tern_device_shift_port(struct tern_addr *addr, int by)
{
	int port = port_of(addr) + by;

	if (port < 1 || port > UINT16_MAX)
		return false;
	*addr = with_port(addr, port);
	return true;
}

struct tern_addr tern_inet_mask(const struct tern_device *device, unsigned prefix_bits)
{
	union tern_sockaddr mask = { 0 };
	struct in6_addr bits;

	memset(&bits, 0xff, sizeof(bits));
	bits = tern_inet_subnet(bits, prefix_bits);
	if (family_of(device) == AF_INET)
		mask.in.sin_addr.s_addr = bits.s6_addr32[3];
	else
		mask.in6.sin6_addr = bits;
	return mask.addr;
}

struct in6_addr tern_inet_map(struct in_addr ipv4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), ipv4.s_addr } };
}

struct in6_addr tern_inet_host(const struct tern_addr *addr)
{
	union tern_sockaddr name = { *addr };

	return name.any.sa_family == AF_INET ? tern_inet_map(name.in.sin_addr) : name.in6.sin6_addr;
}

struct in6_addr tern_inet_subnet(struct in6_addr host, unsigned prefix_bits)
{
	for (unsigned bit = prefix_bits; bit < 128; bit++)
		host.s6_addr[bit / 8] &= ~(0x80 >> bit % 8);
	return host;
}

bool tern_inet_is_link_local(const struct in6_addr *host)
{
	if (IN6_IS_ADDR_V4MAPPED(host))
		return host->s6_addr[12] == 169 && host->s6_addr[13] == 254;
	return IN6_IS_ADDR_LINKLOCAL(host);
}

static bool same_host(const struct tern_addr *a, const struct tern_addr *b)
{
	struct in6_addr left = tern_inet_host(a), right = tern_inet_host(b);

	return IN6_ARE_ADDR_EQUAL(&left, &right);
}

bool tern_inet_is_wildcard(const struct tern_addr *addr)
{
	union tern_sockaddr name = { *addr };

	return name.any.sa_family == AF_INET ? name.in.sin_addr.s_addr == htonl(INADDR_ANY)
					     : IN6_IS_ADDR_UNSPECIFIED(&name.in6.sin6_addr);
}

/* False for multicast and broadcast, and for mapped IPv4, which an IPv6 socket cannot reach. */
static bool is_unicast(const struct tern_addr *addr)
{
	union tern_sockaddr name = { *addr };

	if (name.any.sa_family == AF_INET)
		return !IN_MULTICAST(ntohl(name.in.sin_addr.s_addr)) &&
		       name.in.sin_addr.s_addr != htonl(INADDR_BROADCAST);
	return !IN6_IS_ADDR_MULTICAST(&name.in6.sin6_addr) &&
	       !IN6_IS_ADDR_V4MAPPED(&name.in6.sin6_addr);
}

static bool is_ipv4_loopback(const struct tern_addr *addr)
{
	struct in6_addr host = tern_inet_host(addr);

	return IN6_IS_ADDR_V4MAPPED(&host) && host.s6_addr[12] == IN_LOOPBACKNET;
}

bool tern_inet_canonical(const struct tern_device *device, const void *name, size_t len,
			 struct tern_addr *addr)
{
	union tern_sockaddr copy = { 0 };

	if (len < device->name_len)
		return false;
	memcpy(&copy, name, device->name_len);
	if (copy.any.sa_family != family_of(device))
		return false;
	if (copy.any.sa_family == AF_INET) {
		memset(copy.in.sin_zero, 0, sizeof(copy.in.sin_zero));
	} else {
		/* A peer's scope id numbers its own interfaces, so use ours instead. */
		copy.in6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&copy.in6.sin6_addr)
						 ? device->private[TERN_INET_IFINDEX]
						 : 0;
		copy.in6.sin6_flowinfo = 0;
	}
	*addr = copy.addr;
	return true;
}

static int inet_import(const struct tern_device *device, const void *name, size_t len,
		       struct tern_addr *addr)
{
	if (!tern_inet_canonical(device, name, len, addr) || !port_of(addr) ||
	    tern_inet_is_wildcard(addr) || !is_unicast(addr))
		return -FI_EINVAL;
	return 0;
}

/* Whether a name that this host made is link-local, and says that it is on another link. */
static bool in_other_zone(const struct tern_device *device, const void *name)
{
	union tern_sockaddr copy = { 0 };

	memcpy(&copy, name, device->name_len);
	return copy.any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&copy.in6.sin6_addr) &&
	       copy.in6.sin6_scope_id &&
	       copy.in6.sin6_scope_id != device->private[TERN_INET_IFINDEX];
}

static int inet_localise(const struct tern_device *device, const void *name, size_t len,
			 struct tern_addr *addr)
{
	if (len < device->name_len || in_other_zone(device, name) ||
	    !tern_inet_canonical(device, name, len, addr))
		return -FI_EADDRNOTAVAIL;
	if (tern_inet_is_wildcard(addr) && port_of(addr) && device->takes_wildcard)
		return 0;
	if (tern_inet_is_wildcard(addr))
		*addr = with_port(&device->addr, port_of(addr));
	if (same_host(addr, &device->addr) ||
	    (is_ipv4_loopback(addr) && is_ipv4_loopback(&device->addr)))
		return 0;
	return -FI_EADDRNOTAVAIL;
}

/* Splits "fi_sockaddr_in://HOST:SERVICE" or "fi_sockaddr_in6://[HOST]:SERVICE" in place. */
static bool split_uri(char *uri, const char **node, const char **service)
{
	char *host = strstr(uri, "://"), *rest;

	if (!host)
		return false;
	*host = '\0';
	host += strlen("://");
	if (strcmp(uri, "fi_sockaddr") != 0 && strcmp(uri, "fi_sockaddr_in") != 0 &&
	    strcmp(uri, "fi_sockaddr_in6") != 0)
		return false;
	if (*host == '[') {
		rest = strchr(++host, ']');
		if (!rest)
			return false;
		*rest++ = '\0';
	} else {
		rest = strchrnul(host, ':');
	}
	if (*rest && *rest != ':')
		return false;
	if (*rest && !*service)
		*service = rest + 1;
	*rest = '\0';
	*node = *host ? host : NULL;
	return true;
}

/* getaddrinfo would quietly take such a number modulo 65536. */
static bool service_out_of_range(const char *service)
{
	char *end;
	long long number = strtoll(service, &end, 10);

	return !*end && (number < 0 || number > UINT16_MAX);
}

static bool look_up(const struct tern_device *device, const char *node, const char *service,
		    uint64_t flags, struct tern_addr *name)
{
	struct addrinfo *found, hints = {
		.ai_family = family_of(device),
		.ai_socktype = SOCK_DGRAM,
		.ai_flags = AI_PASSIVE | (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
	};

	if (!service || !*service)
		service = "0";
	if (service_out_of_range(service) || getaddrinfo(node, service, &hints, &found))
		return false;
	memcpy(name, found->ai_addr, tern_min(found->ai_addrlen, sizeof(*name)));
	freeaddrinfo(found);
	return true;
}

static struct tern_family_lookups *of_family(const struct tern_device *device,
					     struct tern_lookups *lookups)
{
	return family_of(device) == AF_INET ? &lookups->ipv4 : &lookups->ipv6;
}

static int inet_resolve(const struct tern_device *device, const char *node, const char *service,
			uint64_t flags, struct tern_lookups *lookups, struct tern_addr *addr)
{
	struct tern_lookups none = { 0 };
	struct tern_family_lookups *known = of_family(device, lookups ? lookups : &none);
	char uri[NI_MAXHOST];

	if (node && strstr(node, "://") &&
	    (snprintf(uri, sizeof(uri), "%s", node) >= (int)sizeof(uri) ||
	     !split_uri(uri, &node, &service)))
		return -FI_ENODATA;
	if (!known->name_asked)
		known->name_found = look_up(device, node, service, flags, &known->name);
	known->name_asked = true;
	if (!known->name_found || in_other_zone(device, &known->name) ||
	    !tern_inet_canonical(device, &known->name, sizeof(known->name), addr))
		return -FI_ENODATA;
	if (!node)
		*addr = with_port(&device->addr, port_of(addr));
	return 0;
}

/*
 * Whether the kernel has a route to dest: from *source if bound, or else from any address. Sets
 * *source to the address that it would use. Sends nothing.
 */
static bool find_route(const struct tern_device *device, const struct tern_addr *dest, bool bound,
		       union tern_sockaddr *source)
{
	union tern_sockaddr to = { *dest };
	socklen_t len = device->name_len;
	int fd = socket(family_of(device), SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool found;

	if (fd < 0)
		return false;
	found = (!bound || !bind(fd, &source->any, len)) && !connect(fd, &to.any, len) &&
		!getsockname(fd, &source->any, &len);
	close(fd);
	return found;
}

static int inet_reach(const struct tern_device *device, const struct tern_addr *dest,
		      struct tern_lookups *lookups)
{
	struct tern_lookups none = { 0 };
	struct tern_family_lookups *known = of_family(device, lookups ? lookups : &none);
	union tern_sockaddr chosen = { 0 }, ours = { device->addr };

	if (!known->route_asked || memcmp(&known->route_dest, dest, sizeof(*dest)) != 0) {
		known->route_asked = true;
		known->route_found = find_route(device, dest, false, &chosen);
		known->route_dest = *dest;
		known->route_source = chosen.addr;
	}
	if (known->route_found && same_host(&known->route_source, &device->addr))
		return 2;
	/* Loopback reaches only this host's addresses, whose route has source == dest. */
	if (device->loopback)
		return known->route_found && same_host(&known->route_source, dest);
	return find_route(device, dest, true, &ours);
}

static int inet_format(const struct tern_device *device, const void *name, char *text, size_t size)
{
	union tern_sockaddr copy = { 0 };
	char host[INET6_ADDRSTRLEN];

	memcpy(&copy, name, device->name_len);
	if (family_of(device) == AF_INET)
		return snprintf(text, size, "fi_sockaddr_in://%s:%u",
				inet_ntop(AF_INET, &copy.in.sin_addr, host, sizeof(host)),
				port_of(&copy.addr));
	return snprintf(text, size, "fi_sockaddr_in6://[%s]:%u",
			inet_ntop(AF_INET6, &copy.in6.sin6_addr, host, sizeof(host)),
			port_of(&copy.addr));
}

const struct tern_name_ops tern_inet_names = {
	.import = inet_import,
	.localise = inet_localise,
	.resolve = inet_resolve,
	.reach = inet_reach,
	.format = inet_format,
};

int tern_inet_bind(const struct tern_link_domain *domain, const struct tern_addr *local,
		   int (*try_bind)(void *context, const struct tern_addr *addr), void *context)
{
	uint32_t min = domain->settings.port_min, max = domain->settings.port_max;
	bool use_range = max && min <= max && !port_of(local);
	uint32_t tries = use_range ? max - min + 1 : 1;
	/* A varying start keeps processes that begin together from colliding on each port. */
	uint32_t start = tern_clock_ns() / TERN_US % tries;
	struct tern_addr addr = *local;
	int ret = -FI_EADDRINUSE;
	char text[TERN_DEVICE_NAME_MAX];

	for (uint32_t i = 0; i < tries && ret == -FI_EADDRINUSE; i++) {
		if (use_range)
			addr = with_port(local, min + (start + i) % tries);
		ret = try_bind(context, &addr);
	}
	if (ret == -FI_EADDRINUSE && use_range) {
		TERN_WARN(FI_LOG_EP_CTRL, "every port of FI_TERN_PORT_RANGE (%u-%u) is in use\n",
			  min, max);
	} else if (ret) {
		inet_format(&domain->device, &addr, text, sizeof(text));
		TERN_WARN(FI_LOG_EP_CTRL, "cannot bind to %s: %s\n", text, fi_strerror(-ret));
	}
	return ret;
}

void tern_inet_close_inherited(int fd, const struct tern_addr *name)
{
	struct tern_addr found = { 0 };
	socklen_t len = sizeof(found);

	if (!getsockname(fd, (struct sockaddr *)&found, &len) &&
	    !memcmp(&found, name, sizeof(found)))
		close(fd);
}

uint32_t tern_inet_rx_capacity(int fd)
{
	int bytes;
	socklen_t len = sizeof(bytes);

	if (getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &len))
		return 0;
	/* SO_RCVBUF also counts the kernel's overhead for each datagram, and is released late. */
	return (uint64_t)bytes * 48 / 100;
}
