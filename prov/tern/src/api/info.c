#include "api/info.h"

#include <stdlib.h>
#include <string.h>

#include "api/domain.h"
#include "api/profile.h"
#include "util/compat.h"

/* The values of tern_device_reach. */
enum {
	REACH_NONE,
	REACH_PERHAPS,
	REACH_ROUTED
};

struct query {
	uint32_t api_version;
	const char *node, *service;
	uint64_t flags;
	const struct fi_info *hints; /* never NULL */
	struct tern_settings settings;
};

/* The addresses of one entry. */
struct addresses {
	struct tern_addr source, dest;
	bool has_dest;
};

static bool format_fits(uint32_t asked, uint32_t format)
{
	bool ip = format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;

	return asked == FI_FORMAT_UNSPEC || asked == format ||
	       (ip && (asked == FI_SOCKADDR || asked == TERN_SOCKADDR_IP));
}

static bool name_fits(const char *asked, const char *name)
{
	return !asked || !strcmp(asked, name);
}

static bool device_fits(const struct tern_device *device, const struct fi_info *hints)
{
	const struct fi_domain_attr *domain = hints->domain_attr;

	if (domain && domain->domain) {
		const struct tern_domain *open = tern_domain_of_ours(domain->domain);

		if (!open || strcmp(open->device.domain_name, device->domain_name) != 0 ||
		    memcmp(&open->device.addr, &device->addr, sizeof(device->addr)) != 0)
			return false;
	}
	return format_fits(hints->addr_format, device->addr_format) &&
	       (!domain || name_fits(domain->name, device->domain_name)) &&
	       (!hints->fabric_attr || name_fits(hints->fabric_attr->name, device->fabric_name));
}

static bool find_source(const struct tern_device *device, const struct fi_info *hints,
			struct tern_addr *source)
{
	*source = device->addr;
	return !hints->src_addr ||
	       !tern_device_localise(device, hints->src_addr, hints->src_addrlen, source);
}

/*
 * Also accepts a destination without a port: fi_getinfo returns one if it is given no service, and
 * its output must be valid as hints.
 */
static bool find_dest(const struct tern_device *device, const struct fi_info *hints,
		      struct tern_addr *dest)
{
	if (!tern_device_import(device, hints->dest_addr, hints->dest_addrlen, dest))
		return true;
	if (hints->dest_addrlen != device->name_len)
		return false;
	*dest = (struct tern_addr){ 0 };
	memcpy(dest->bytes, hints->dest_addr, device->name_len);
	return true;
}

/* Fills in the addresses that the query has on this device, and returns a REACH_* value. */
static int find_addresses(const struct tern_device *device, const struct query *query,
			  struct addresses *addresses)
{
	bool named = query->node || query->service;
	struct tern_addr name;

	if (named && tern_device_resolve(device, query->node, query->service,
					 query->flags & (FI_SOURCE | FI_NUMERICHOST), &name))
		return REACH_NONE;
	if (named && query->flags & FI_SOURCE) {
		if (tern_device_localise(device, name.bytes, device->name_len, &addresses->source))
			return REACH_NONE;
	} else if (!find_source(device, query->hints, &addresses->source)) {
		return REACH_NONE;
	}

	addresses->has_dest = true;
	if (named && !(query->flags & FI_SOURCE))
		addresses->dest = name;
	else if (!query->hints->dest_addr)
		addresses->has_dest = false;
	else if (!find_dest(device, query->hints, &addresses->dest))
		return REACH_NONE;
	return addresses->has_dest ? tern_device_reach(device, &addresses->dest) : REACH_ROUTED;
}

static void *duplicate(const void *bytes, size_t len, bool *ok)
{
	void *copy = malloc(len);

	if (copy)
		memcpy(copy, bytes, len);
	else
		*ok = false;
	return copy;
}

static void copy_keys(struct fi_info *info, const struct fi_info *hints, bool *ok)
{
	const struct fi_domain_attr *domain = hints->domain_attr;
	const struct fi_ep_attr *ep = hints->ep_attr;

	if (domain && domain->auth_key && domain->auth_key_size) {
		info->domain_attr->auth_key =
			duplicate(domain->auth_key, domain->auth_key_size, ok);
		info->domain_attr->auth_key_size = domain->auth_key_size;
	}
	if (ep && ep->auth_key && ep->auth_key_size) {
		info->ep_attr->auth_key = duplicate(ep->auth_key, ep->auth_key_size, ok);
		info->ep_attr->auth_key_size = ep->auth_key_size;
	}
}

static struct fi_info *describe(const struct tern_device *device, const struct query *query,
				const struct addresses *addresses)
{
	struct fi_info *info = fi_allocinfo();
	bool ok = true;

	if (!info)
		return NULL;
	tern_profile_fill(info, query->api_version, query->hints, &query->settings);
	copy_keys(info, query->hints, &ok);
	info->addr_format = device->addr_format;
	info->src_addr = duplicate(addresses->source.bytes, device->name_len, &ok);
	info->src_addrlen = device->name_len;
	if (addresses->has_dest) {
		info->dest_addr = duplicate(addresses->dest.bytes, device->name_len, &ok);
		info->dest_addrlen = device->name_len;
	}
	info->domain_attr->name =
		duplicate(device->domain_name, strlen(device->domain_name) + 1, &ok);
	info->fabric_attr->name =
		duplicate(device->fabric_name, strlen(device->fabric_name) + 1, &ok);
	if (query->hints->fabric_attr)
		info->fabric_attr->fabric = query->hints->fabric_attr->fabric;
	if (ok)
		return info;
	fi_freeinfo(info);
	return NULL;
}

/* Clients take the first entry, so the devices that the system would route through come first. */
static int list_entries(const struct tern_device *devices, size_t count, const struct query *query,
			struct fi_info **list)
{
	struct fi_info *routed = NULL, *others = NULL;
	struct fi_info **routed_end = &routed, **others_end = &others;
	int ret = 0;

	for (const struct tern_device *device = devices; device < devices + count; device++) {
		struct addresses addresses;
		int reach = device_fits(device, query->hints)
				    ? find_addresses(device, query, &addresses)
				    : REACH_NONE;
		struct fi_info ***end = reach == REACH_ROUTED ? &routed_end : &others_end;

		if (reach == REACH_NONE)
			continue;
		**end = describe(device, query, &addresses);
		if (!**end) {
			ret = -FI_ENOMEM;
			break;
		}
		*end = &(**end)->next;
	}
	*routed_end = others;
	if (ret) {
		fi_freeinfo(routed);
		return ret;
	}
	if (!routed) {
		TERN_INFO(FI_LOG_CORE,
			  "no domain has the names, address format and addresses asked for\n");
		return -FI_ENODATA;
	}
	*list = routed;
	return 0;
}

int tern_getinfo(uint32_t api_version, const char *node, const char *service, uint64_t flags,
		 const struct fi_info *hints, struct fi_info **info)
{
	static const struct fi_info no_hints;
	struct query query = { .api_version = api_version,
			       .node = node,
			       .service = service,
			       .flags = flags,
			       .hints = hints ? hints : &no_hints };
	const struct fi_domain_attr *domain = query.hints->domain_attr;
	const char *unmet = tern_profile_unmet(hints);
	struct tern_device *devices;
	size_t count;
	int ret;

	/*
	 * Checked first: this also ends the recursion when the core link asks for FI_EP_DGRAM
	 * providers.
	 */
	if (unmet) {
		TERN_INFO(FI_LOG_CORE, "the hints' %s cannot be met\n", unmet);
		return -FI_ENODATA;
	}
	ret = tern_settings_load(&query.settings);
	if (ret)
		return ret;
	if (domain && domain->data_progress == FI_PROGRESS_AUTO && !query.settings.progress_thread)
		return TERN_FAIL(
			FI_ENODATA, FI_LOG_CORE,
			"the hints ask for FI_PROGRESS_AUTO, but FI_TERN_PROGRESS_THREAD is off\n");
	ret = tern_device_list(&query.settings.link, &devices, &count);
	if (ret)
		return ret;
	ret = list_entries(devices, count, &query, info);
	free(devices);
	return ret;
}

int tern_info_device(const struct fi_info *info, const struct tern_settings *settings,
		     struct tern_device *device)
{
	struct tern_device *devices;
	struct tern_addr source;
	size_t count, i;
	int ret = tern_device_list(&settings->link, &devices, &count);

	if (ret)
		return ret;
	for (i = 0; i < count; i++)
		if (device_fits(&devices[i], info) && find_source(&devices[i], info, &source))
			break;
	if (i < count)
		*device = devices[i];
	else
		ret = TERN_FAIL(
			FI_EINVAL, FI_LOG_DOMAIN,
			"no domain has this fi_info's names, address format and source address\n");
	free(devices);
	return ret;
}
