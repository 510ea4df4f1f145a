/* Passes each call on a device to the device's class. */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/bundle.h"
#include "link/faults.h"
#include "link/inet.h"
#include "link/listing.h"
#include "util/log.h"

static int list_chosen(const struct tern_link_settings *settings, struct tern_listing *listing)
{
	int ret = 0;

	if (settings->choice == TERN_LINK_CORE)
		return tern_core_list(settings, listing);
	if (settings->choice != TERN_LINK_VERBS)
		ret = tern_udp_list(listing);
#if TERN_HAVE_VERBS
	if (!ret && settings->choice != TERN_LINK_UDP)
		ret = tern_verbs_list(settings, listing);
#else
	if (settings->choice == TERN_LINK_VERBS) {
		TERN_WARN(FI_LOG_CORE, "FI_TERN_LINK is verbs, but this build has no libibverbs\n");
		ret = -FI_ENODATA;
	}
#endif
	return ret;
}

static int list(const struct tern_link_settings *settings, bool of_rails,
		struct tern_device **devices, size_t *count)
{
	struct tern_listing listing;
	int ret = of_rails ? tern_listing_init(&listing, "FI_TERN_RAILS", settings->rails)
			   : tern_listing_init(&listing, "FI_TERN_IFACE", settings->iface);

	if (!ret)
		ret = list_chosen(settings, &listing);
	if (!ret)
		ret = tern_listing_finish(&listing, devices, count);
	tern_listing_free(&listing);
	return ret;
}

int tern_device_list(const struct tern_link_settings *settings, struct tern_device **devices,
		     size_t *count)
{
	return list(settings, settings->rails[0] && !settings->iface[0], devices, count);
}

int tern_device_import(const struct tern_device *device, const void *name, size_t len,
		       struct tern_addr *addr)
{
	return device->class->names->import(device, name, len, addr);
}

int tern_device_localise(const struct tern_device *device, const void *name, size_t len,
			 struct tern_addr *addr)
{
	return device->class->names->localise(device, name, len, addr);
}

int tern_device_resolve(const struct tern_device *device, const char *node, const char *service,
			uint64_t flags, struct tern_lookups *lookups, struct tern_addr *addr)
{
	return device->class->names->resolve(device, node, service, flags, lookups, addr);
}

int tern_device_reach(const struct tern_device *device, const struct tern_addr *dest,
		      struct tern_lookups *lookups)
{
	return device->class->names->reach(device, dest, lookups);
}

int tern_device_format(const struct tern_device *device, const void *name, char *text, size_t size)
{
	return device->class->names->format(device, name, text, size);
}

static int open_domain(const struct tern_device *device, const struct tern_link_settings *settings,
		       struct tern_link_domain **domain)
{
	struct tern_link_domain *opened = calloc(1, device->class->domain_size);
	int ret;

	if (!opened)
		return -FI_ENOMEM;
	opened->device = *device;
	opened->settings = *settings;
	ret = device->class->domain_open ? device->class->domain_open(opened) : 0;
	if (ret) {
		free(opened);
		return ret;
	}
	*domain = opened;
	return 0;
}

/* The endpoint works without a rail that does not open, whose failure has been logged. */
static int open_further_rails(struct tern_link_domain *first)
{
	const struct tern_link_settings *settings = &first->settings;
	struct tern_device *devices;
	size_t count;
	int ret = list(settings, !settings->auto_rails, &devices, &count);

	if (ret)
		return ret;
	count = tern_bundle_choose(&first->device, devices, count, settings->auto_rails);
	for (size_t i = 0; i < count; i++) {
		struct tern_link_domain **rail = &first->further[first->further_count];

		if (open_domain(&devices[i], settings, rail))
			continue;
		(*rail)->pinned = true;
		(*rail)->settings.faults.seed += (uint64_t)++first->further_count << 16;
		/* Otherwise the first rail follows the routes, to peers that have no rails too. */
		first->pinned |= !strcmp(devices[i].fabric_name, first->device.fabric_name);
	}
	free(devices);
	return 0;
}

int tern_link_domain_open(const struct tern_device *device,
			  const struct tern_link_settings *settings,
			  struct tern_link_domain **domain)
{
	int ret = open_domain(device, settings, domain);

	if (ret || device->loopback || (!settings->rails[0] && !settings->auto_rails))
		return ret;
	ret = open_further_rails(*domain);
	if (ret)
		tern_link_domain_close(*domain);
	return ret;
}

static void close_domain(struct tern_link_domain *domain)
{
	if (domain->device.class->domain_close)
		domain->device.class->domain_close(domain);
	free(domain);
}

void tern_link_domain_close(struct tern_link_domain *domain)
{
	for (size_t i = 0; i < domain->further_count; i++)
		close_domain(domain->further[i]);
	close_domain(domain);
}

static int open_link(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		     struct tern_link **link)
{
	struct tern_faults faults = domain->settings.faults;
	struct tern_link *inner;
	int ret = domain->device.class->open(domain, local, dscp, &inner);

	if (ret)
		return ret;
	if (faults.drop <= 0 && faults.dup <= 0 && faults.reorder <= 0) {
		*link = inner;
		return 0;
	}
	faults.seed += (uint64_t)domain->links_opened++ << 32;
	ret = tern_faults_wrap(inner, &faults, link);
	if (ret)
		inner->ops->close(inner);
	return ret;
}

/* A port that was asked for is the one that firewalls let in, so every rail takes it. */
static struct tern_addr address_on(const struct tern_device *rail, const struct tern_addr *local)
{
	return rail->class->names == &tern_inet_names ? tern_inet_with_port_of(&rail->addr, local)
						      : rail->addr;
}

int tern_link_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		   struct tern_link **link)
{
	struct tern_bundle_member members[TERN_RAILS_MAX] = { { .device = &domain->device } };
	int ret = open_link(domain, local, dscp, &members[0].link);
	size_t count = 1;

	if (ret)
		return ret;
	for (size_t i = 0; i < domain->further_count && !members[0].link->aliases; i++) {
		struct tern_link_domain *rail = domain->further[i];
		struct tern_addr addr = address_on(&rail->device, local);

		members[count].device = &rail->device;
		count += !open_link(rail, &addr, dscp, &members[count].link);
	}
	if (count > 1)
		return tern_bundle_open(members, count, domain->settings.auto_rails, link);
	*link = members[0].link;
	return 0;
}
