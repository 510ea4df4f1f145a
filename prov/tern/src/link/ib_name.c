#include "link/ib_name.h"

#include <arpa/inet.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/inet.h"

#define URI_SCHEME "fi_addr_ib_ud://"

/* Queue pairs 0 and 1 manage the fabric, and the last number is for multicast. */
#define QPN_FIRST 2
#define QPN_MULTICAST 0xffffff
#define LID_FIRST_MULTICAST 0xc000
#define SERVICE_LEVELS 16

_Static_assert(sizeof(union tern_ib_name) == TERN_ADDR_MAX, "the size of FI_ADDR_IB_UD");

static bool make_canonical(const void *bytes, size_t len, union tern_ib_name *name)
{
	if (len < sizeof(*name))
		return false;
	memcpy(name, bytes, sizeof(*name));
	name->service = 0;
	memset(name->padding, 0, sizeof(name->padding));
	return true;
}

static bool is_multicast(const union tern_ib_name *name)
{
	return IN6_IS_ADDR_MULTICAST(&name->gid) || name->lid >= LID_FIRST_MULTICAST ||
	       (IN6_IS_ADDR_V4MAPPED(&name->gid) && IN_MULTICAST(ntohl(name->gid.s6_addr32[3])));
}

static int ib_import(const struct tern_device *device, const void *bytes, size_t len,
		     struct tern_addr *addr)
{
	union tern_ib_name name;

	if (!make_canonical(bytes, len, &name) || name.qpn < QPN_FIRST ||
	    name.qpn >= QPN_MULTICAST || name.service_level >= SERVICE_LEVELS ||
	    is_multicast(&name) || (IN6_IS_ADDR_UNSPECIFIED(&name.gid) && !name.lid))
		return -FI_EINVAL;
	*addr = name.addr;
	return 0;
}

/* The adapter assigns queue pair numbers, so a name that asks for one is refused. */
static int ib_localise(const struct tern_device *device, const void *bytes, size_t len,
		       struct tern_addr *addr)
{
	union tern_ib_name name, ours = { device->addr };

	if (!make_canonical(bytes, len, &name) || name.qpn ||
	    (!IN6_IS_ADDR_UNSPECIFIED(&name.gid) && !IN6_ARE_ADDR_EQUAL(&name.gid, &ours.gid)))
		return -FI_EADDRNOTAVAIL;
	*addr = device->addr;
	return 0;
}

/* Reads a hexadecimal field and the separator after it. */
static bool parse_field(const char **text, char separator, unsigned long max, unsigned long *value)
{
	char *end;

	*value = strtoul(*text, &end, 16);
	if (end == *text || *end != separator || *value > max)
		return false;
	*text = end + 1;
	return true;
}

/* GID:QPN/LID/PKEY/SL */
static bool parse_uri(const char *text, union tern_ib_name *name)
{
	const char *colon = strrchr(text, ':'), *rest;
	unsigned long qpn, lid, pkey, service_level;
	char gid[INET6_ADDRSTRLEN] = "";

	if (!colon || (size_t)(colon - text) >= sizeof(gid))
		return false;
	memcpy(gid, text, colon - text);
	rest = colon + 1;
	if (inet_pton(AF_INET6, gid, &name->gid) != 1 ||
	    !parse_field(&rest, '/', QPN_MULTICAST, &qpn) ||
	    !parse_field(&rest, '/', UINT16_MAX, &lid) ||
	    !parse_field(&rest, '/', UINT16_MAX, &pkey) ||
	    !parse_field(&rest, '\0', SERVICE_LEVELS - 1, &service_level))
		return false;
	name->qpn = qpn;
	name->lid = lid;
	name->pkey = pkey;
	name->service_level = service_level;
	return true;
}

/* A RoCE GID is an IP address. */
static bool parse_host(const char *text, struct in6_addr *gid)
{
	struct in_addr ipv4;

	if (inet_pton(AF_INET, text, &ipv4) != 1)
		return inet_pton(AF_INET6, text, gid) == 1;
	*gid = tern_inet_map(ipv4);
	return true;
}

/* Queue pairs have no well-known ports, so a peer resolves only from its full name. */
static int ib_resolve(const struct tern_device *device, const char *node, const char *service,
		      uint64_t flags, struct tern_lookups *lookups, struct tern_addr *addr)
{
	union tern_ib_name name = { 0 };
	bool found;

	if (service && strcmp(service, "0") != 0)
		return -FI_ENODATA;
	if (node && !strncmp(node, URI_SCHEME, strlen(URI_SCHEME)))
		found = parse_uri(node + strlen(URI_SCHEME), &name);
	else
		found = flags & FI_SOURCE && (!node || parse_host(node, &name.gid));
	*addr = name.addr;
	return found ? 0 : -FI_ENODATA;
}

static int ib_reach(const struct tern_device *device, const struct tern_addr *dest,
		    struct tern_lookups *lookups)
{
	union tern_ib_name ours = { device->addr }, theirs = { *dest };

	return IN6_ARE_ADDR_EQUAL(&ours.gid, &theirs.gid) ? 2 : 1;
}

static int ib_format(const struct tern_device *device, const void *bytes, char *text, size_t size)
{
	char gid[INET6_ADDRSTRLEN];
	union tern_ib_name name;

	memcpy(&name, bytes, sizeof(name));
	return snprintf(text, size, URI_SCHEME "%s:%x/%x/%x/%x",
			inet_ntop(AF_INET6, &name.gid, gid, sizeof(gid)), name.qpn, name.lid,
			name.pkey, name.service_level);
}

const struct tern_name_ops tern_ib_names = {
	.import = ib_import,
	.localise = ib_localise,
	.resolve = ib_resolve,
	.reach = ib_reach,
	.format = ib_format,
};
