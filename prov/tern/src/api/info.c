#include "api/info.h"

#include <stdlib.h>
#include <string.h>

#include "api/domain.h"
#include "api/profile.h"
#include "util/compat.h"

/* The values of tern_port_reach. */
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
struct ends {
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

static bool port_fits(const struct tern_port *port, const struct fi_info *hints)
{
	const struct fi_domain_attr *domain = hints->domain_attr;

	if (domain && domain->domain) {
		const struct tern_domain *open = tern_domain_of_ours(domain->domain);

		if (!open || strcmp(open->port.domain_name, port->domain_name) != 0 ||
		    memcmp(&open->port.addr, &port->addr, sizeof(port->addr)) != 0)
			return false;
	}
	return format_fits(hints->addr_format, port->addr_format) &&
	       (!domain || name_fits(domain->name, port->domain_name)) &&
	       (!hints->fabric_attr || name_fits(hints->fabric_attr->name, port->fabric_name));
}

static bool find_source(const struct tern_port *port, const struct fi_info *hints,
			struct tern_addr *source)
{
	*source = port->addr;
	return !hints->src_addr ||
	       !tern_port_localise(port, hints->src_addr, hints->src_addrlen, source);
}

/* Our own output is a valid hint, and its destination has no service if the caller gave none. */
static bool find_dest(const struct tern_port *port, const struct fi_info *hints,
		      struct tern_addr *dest)
{
	if (!tern_port_import(port, hints->dest_addr, hints->dest_addrlen, dest))
		return true;
	if (hints->dest_addrlen != port->name_len)
		return false;
	*dest = (struct tern_addr){ 0 };
	memcpy(dest->bytes, hints->dest_addr, port->name_len);
	return true;
}

/* How well the port serves the query's addresses. */
static int find_ends(const struct tern_port *port, const struct query *query, struct ends *ends)
{
	bool named = query->node || query->service;
	struct tern_addr name;

	if (named && tern_port_resolve(port, query->node, query->service,
				       query->flags & (FI_SOURCE | FI_NUMERICHOST), &name))
		return REACH_NONE;
	if (named && query->flags & FI_SOURCE) {
		if (tern_port_localise(port, name.bytes, port->name_len, &ends->source))
			return REACH_NONE;
	} else if (!find_source(port, query->hints, &ends->source)) {
		return REACH_NONE;
	}

	ends->has_dest = true;
	if (named && !(query->flags & FI_SOURCE))
		ends->dest = name;
	else if (!query->hints->dest_addr)
		ends->has_dest = false;
	else if (!find_dest(port, query->hints, &ends->dest))
		return REACH_NONE;
	return ends->has_dest ? tern_port_reach(port, &ends->dest) : REACH_ROUTED;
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

static struct fi_info *describe(const struct tern_port *port, const struct query *query,
				const struct ends *ends)
{
	struct fi_info *info = fi_allocinfo();
	bool ok = true;

	if (!info)
		return NULL;
	tern_profile_fill(info, query->api_version, query->hints, &query->settings);
	copy_keys(info, query->hints, &ok);
	info->addr_format = port->addr_format;
	info->src_addr = duplicate(ends->source.bytes, port->name_len, &ok);
	info->src_addrlen = port->name_len;
	if (ends->has_dest) {
		info->dest_addr = duplicate(ends->dest.bytes, port->name_len, &ok);
		info->dest_addrlen = port->name_len;
	}
	info->domain_attr->name = duplicate(port->domain_name, strlen(port->domain_name) + 1, &ok);
	info->fabric_attr->name = duplicate(port->fabric_name, strlen(port->fabric_name) + 1, &ok);
	if (query->hints->fabric_attr)
		info->fabric_attr->fabric = query->hints->fabric_attr->fabric;
	if (ok)
		return info;
	fi_freeinfo(info);
	return NULL;
}

/* Clients take the first entry, so the ports that the system would route through come first. */
static int list_entries(const struct tern_port *ports, size_t count, const struct query *query,
			struct fi_info **list)
{
	struct fi_info *routed = NULL, *others = NULL;
	struct fi_info **routed_end = &routed, **others_end = &others;
	int ret = 0;

	for (const struct tern_port *port = ports; port < ports + count; port++) {
		struct ends ends;
		int reach =
			port_fits(port, query->hints) ? find_ends(port, query, &ends) : REACH_NONE;
		struct fi_info ***end = reach == REACH_ROUTED ? &routed_end : &others_end;

		if (reach == REACH_NONE)
			continue;
		**end = describe(port, query, &ends);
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
	struct tern_port *ports;
	size_t count;
	int ret;

	/* This comes first: it is also what ends the core link's own query, for datagrams. */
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
	ret = tern_port_list(&query.settings.link, &ports, &count);
	if (ret)
		return ret;
	ret = list_entries(ports, count, &query, info);
	free(ports);
	return ret;
}

int tern_info_port(const struct fi_info *info, const struct tern_settings *settings,
		   struct tern_port *port)
{
	struct tern_port *ports;
	struct tern_addr source;
	size_t count, i;
	int ret = tern_port_list(&settings->link, &ports, &count);

	if (ret)
		return ret;
	for (i = 0; i < count; i++)
		if (port_fits(&ports[i], info) && find_source(&ports[i], info, &source))
			break;
	if (i < count)
		*port = ports[i];
	else
		ret = TERN_FAIL(
			FI_EINVAL, FI_LOG_DOMAIN,
			"no domain has this fi_info's names, address format and source address\n");
	free(ports);
	return ret;
}
