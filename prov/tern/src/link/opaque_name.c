#include "link/opaque_name.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define URI_SCHEME "fi_addr_raw://"

static int opaque_import(const struct tern_device *device, const void *name, size_t len,
			 struct tern_addr *addr)
{
	struct tern_addr copy = { 0 };

	if (len < device->name_len || sodium_is_zero(name, device->name_len))
		return -FI_EINVAL;
	memcpy(&copy, name, device->name_len);
	*addr = copy;
	return 0;
}

/* The core picks an endpoint's name. */
static int opaque_localise(const struct tern_device *device, const void *name, size_t len,
			   struct tern_addr *addr)
{
	if (len < device->name_len || (!sodium_is_zero(name, device->name_len) &&
				       memcmp(name, &device->addr, device->name_len) != 0))
		return -FI_EADDRNOTAVAIL;
	*addr = device->addr;
	return 0;
}

static int opaque_resolve(const struct tern_device *device, const char *node, const char *service,
			  uint64_t flags, struct tern_lookups *lookups, struct tern_addr *addr)
{
	size_t len;

	*addr = (struct tern_addr){ 0 };
	if (service)
		return -FI_ENODATA;
	if (!node)
		return flags & FI_SOURCE ? 0 : -FI_ENODATA;
	if (strncmp(node, URI_SCHEME, strlen(URI_SCHEME)) != 0)
		return -FI_ENODATA;
	node += strlen(URI_SCHEME);
	if (sodium_hex2bin(addr->bytes, device->name_len, node, strlen(node), NULL, &len, NULL) ||
	    len != device->name_len)
		return -FI_ENODATA;
	return 0;
}

static int opaque_reach(const struct tern_device *device, const struct tern_addr *dest,
			struct tern_lookups *lookups)
{
	return 1;
}

static int opaque_format(const struct tern_device *device, const void *name, char *text,
			 size_t size)
{
	char hex[2 * TERN_ADDR_MAX + 1];

	return snprintf(text, size, URI_SCHEME "%s",
			sodium_bin2hex(hex, sizeof(hex), name, device->name_len));
}

const struct tern_name_ops tern_opaque_names = {
	.import = opaque_import,
	.localise = opaque_localise,
	.resolve = opaque_resolve,
	.reach = opaque_reach,
	.format = opaque_format,
};
