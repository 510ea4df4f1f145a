#include "api/info.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "api/name.h"
#include "api/nic.h"
#include "api/notice.h"
#include "api/profile.h"
#include "api/registry.h"
#include "link/advice.h"
#include "util/compat.h"

/*
 * Zeroed room after each struct of an fi_info, for the members that newer headers have.
 * fi_allocinfo would not do: in a program with a static libfabric it is a second copy's, whose
 * structs may be shorter than the program's.
 */
#define SPARE_BYTES 256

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
	struct tern_lookups lookups;
};

/* What the query has found on one device. */
struct match {
	struct tern_addr source, dest;
	bool has_dest;
	struct fid_fabric *fabric; /* already open, or NULL */
	struct fid_domain *domain;
};

static bool format_fits(uint32_t asked, uint32_t format)
{
	bool ip = format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;

	return asked == FI_FORMAT_UNSPEC || asked == FI_ADDR_STR || asked == format ||
	       (ip && (asked == FI_SOCKADDR || asked == TERN_SOCKADDR_IP));
}

static bool uses_strings(const struct fi_info *hints)
{
	return hints->addr_format == FI_ADDR_STR;
}

static bool name_fits(const char *asked, const char *name)
{
	return !asked || !strcmp(asked, name);
}

static bool device_fits(const struct tern_device *device, const struct fi_info *hints)
{
	const struct fi_domain_attr *domain = hints->domain_attr;

	return format_fits(hints->addr_format, device->addr_format) &&
	       (!domain || name_fits(domain->name, device->domain_name)) &&
	       (!hints->fabric_attr || name_fits(hints->fabric_attr->name, device->fabric_name));
}

static bool find_source(const struct tern_device *device, const struct fi_info *hints,
			struct tern_addr *source)
{
	*source = device->addr;
	return !hints->src_addr || !tern_name_localise(device, uses_strings(hints), hints->src_addr,
						       hints->src_addrlen, source);
}

/*
 * Also accepts a destination without a port: fi_getinfo returns one if it is given no service, and
 * its output must be valid as hints.
 */
static bool find_dest(const struct tern_device *device, const struct fi_info *hints,
		      struct tern_addr *dest)
{
	if (uses_strings(hints))
		return !tern_name_parse(device, true, hints->dest_addr, hints->dest_addrlen, dest);
	if (!tern_device_import(device, hints->dest_addr, hints->dest_addrlen, dest))
		return true;
	if (hints->dest_addrlen != device->name_len)
		return false;
	*dest = (struct tern_addr){ 0 };
	memcpy(dest->bytes, hints->dest_addr, device->name_len);
	return true;
}

/* A name from a peer has the peer's numbering of zones, so this can only be a preference. */
static bool zone_differs(const struct tern_device *device, const void *given,
			 const struct tern_addr *dest)
{
	struct sockaddr_in6 theirs, ours;

	if (device->addr_format != FI_SOCKADDR_IN6)
		return false;
	memcpy(&theirs, given, sizeof(theirs));
	memcpy(&ours, dest, sizeof(ours));
	return theirs.sin6_scope_id && ours.sin6_scope_id &&
	       theirs.sin6_scope_id != ours.sin6_scope_id;
}

/* Fills in the addresses that the query has on this device, and returns a REACH_* value. */
static int find_addresses(const struct tern_device *device, struct query *query,
			  struct match *match)
{
	bool named = query->node || query->service;
	const struct fi_info *hints = query->hints;
	struct tern_addr name;
	int reach;

	if (named && tern_device_resolve(device, query->node, query->service,
					 query->flags & (FI_SOURCE | FI_NUMERICHOST),
					 &query->lookups, &name))
		return REACH_NONE;
	if (named && query->flags & FI_SOURCE) {
		if (tern_device_localise(device, name.bytes, device->name_len, &match->source))
			return REACH_NONE;
	} else if (!find_source(device, hints, &match->source)) {
		return REACH_NONE;
	}

	if (named && !(query->flags & FI_SOURCE)) {
		match->has_dest = true;
		match->dest = name;
		return tern_device_reach(device, &match->dest, &query->lookups);
	}
	match->has_dest = hints->dest_addr;
	if (!match->has_dest)
		return REACH_ROUTED;
	if (!find_dest(device, hints, &match->dest))
		return REACH_NONE;
	reach = tern_device_reach(device, &match->dest, &query->lookups);
	if (reach && !uses_strings(hints) && zone_differs(device, hints->dest_addr, &match->dest))
		return REACH_PERHAPS;
	return reach;
}

static int find_match(const struct tern_device *device, struct query *query, struct match *match)
{
	const struct fi_info *hints = query->hints;
	const char *unmet;

	match->fabric = hints->fabric_attr ? hints->fabric_attr->fabric : NULL;
	match->domain = hints->domain_attr ? hints->domain_attr->domain : NULL;
	/* An entry of ours serves as hints even after the objects that it named have closed. */
	if (hints->ep_attr && hints->ep_attr->protocol == FI_PROTO_TERN)
		tern_registry_drop_closed(&match->fabric, &match->domain);
	unmet = tern_profile_unmet_contexts(device, hints);
	if (unmet)
		TERN_INFO(FI_LOG_CORE, "%s cannot meet the hints' %s\n", device->domain_name,
			  unmet);
	if (unmet || !device_fits(device, hints) ||
	    !tern_registry_find(device, &match->fabric, &match->domain))
		return REACH_NONE;
	return find_addresses(device, query, match);
}

static struct fi_info *allocate_info(void)
{
	struct fi_info *info = calloc(1, sizeof(*info) + SPARE_BYTES);

	if (!info)
		return NULL;
	info->tx_attr = calloc(1, sizeof(*info->tx_attr) + SPARE_BYTES);
	info->rx_attr = calloc(1, sizeof(*info->rx_attr) + SPARE_BYTES);
	info->ep_attr = calloc(1, sizeof(*info->ep_attr) + SPARE_BYTES);
	info->domain_attr = calloc(1, sizeof(*info->domain_attr) + SPARE_BYTES);
	info->fabric_attr = calloc(1, sizeof(*info->fabric_attr) + SPARE_BYTES);
	if (info->tx_attr && info->rx_attr && info->ep_attr && info->domain_attr &&
	    info->fabric_attr)
		return info;
	fi_freeinfo(info);
	return NULL; /* NOLINT(clang-analyzer-unix.Malloc): fi_freeinfo frees it */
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
				const struct match *match)
{
	bool as_strings = uses_strings(query->hints);
	struct tern_name name = tern_name_of(device, as_strings, &match->source);
	struct fi_info *info = allocate_info();
	bool ok = true;

	if (!info)
		return NULL;
	tern_profile_fill(info, query->api_version, query->hints, device, &query->settings);
	copy_keys(info, query->hints, &ok);
	info->addr_format = as_strings ? FI_ADDR_STR : device->addr_format;
	info->src_addr = duplicate(name.bytes, name.len, &ok);
	info->src_addrlen = name.len;
	if (match->has_dest) {
		name = tern_name_of(device, as_strings, &match->dest);
		info->dest_addr = duplicate(name.bytes, name.len, &ok);
		info->dest_addrlen = name.len;
	}
	info->domain_attr->name =
		duplicate(device->domain_name, strlen(device->domain_name) + 1, &ok);
	info->fabric_attr->name =
		duplicate(device->fabric_name, strlen(device->fabric_name) + 1, &ok);
	info->fabric_attr->fabric = match->fabric;
	info->domain_attr->domain = match->domain;
	info->nic = tern_nic_fid_new(&device->nic);
	if (ok && info->nic)
		return info;
	fi_freeinfo(info);
	return NULL;
}

/* Clients take the first entry, so the devices that the system would route through come first. */
static int list_entries(const struct tern_device *devices, size_t count, struct query *query,
			struct fi_info **list)
{
	struct fi_info *routed = NULL, *others = NULL;
	struct fi_info **routed_end = &routed, **others_end = &others;
	int ret = 0;

	for (const struct tern_device *device = devices; device < devices + count; device++) {
		struct match match;
		int reach = find_match(device, query, &match);
		struct fi_info ***end = reach == REACH_ROUTED ? &routed_end : &others_end;

		if (reach == REACH_NONE)
			continue;
		**end = describe(device, query, &match);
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
	/* Without capabilities the caller is listing devices, not choosing one. */
	if (query->hints->caps)
		tern_nic_drop_on_other_networks(routed);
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
	const char *unmet = tern_profile_unmet(api_version, hints);
	struct tern_device *devices;
	size_t count;
	int ret;

	if (!unmet)
		unmet = tern_profile_unmet_newer(api_version, hints);
	/*
	 * Checked first: this also ends the recursion when the core link asks for FI_EP_DGRAM
	 * providers.
	 */
	if (unmet) {
		TERN_INFO(FI_LOG_CORE, "the hints' %s cannot be met\n", unmet);
		return -FI_ENODATA;
	}
	ret = tern_settings_load(&query.settings);
	tern_notice_settings(&query.settings);
	if (ret)
		return ret;
	if (domain && domain->data_progress == FI_PROGRESS_AUTO && !query.settings.progress_thread)
		return TERN_FAIL(
			FI_ENODATA, FI_LOG_CORE,
			"the hints ask for FI_PROGRESS_AUTO, but FI_TERN_PROGRESS_THREAD is off\n");
	ret = tern_device_list(&query.settings.link, &devices, &count);
	if (ret) {
		tern_notice_no_device(&query.settings);
		return ret;
	}
	ret = list_entries(devices, count, &query, info);
	free(devices);
	return ret;
}

int tern_info_device(const struct fi_info *info, const struct tern_settings *settings,
		     struct tern_device *device, char advice[FI_TERN_ADVICE_MAX])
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
	if (i < count) {
		*device = devices[i];
		if (!settings->link.rails[0] && !settings->link.auto_rails)
			tern_advise_on_device(device, devices, count, advice, FI_TERN_ADVICE_MAX);
	} else {
		ret = TERN_FAIL(
			FI_EINVAL, FI_LOG_DOMAIN,
			"no domain has this fi_info's names, address format and source address\n");
	}
	free(devices);
	return ret;
}
