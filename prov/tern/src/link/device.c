/* Passes each call on a device to the device's class. */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "link/class.h"
#include "link/faults.h"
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

int tern_device_list(const struct tern_link_settings *settings, struct tern_device **devices,
		     size_t *count)
{
	struct tern_listing listing;
	int ret = tern_listing_init(&listing, settings->iface);

	if (!ret)
		ret = list_chosen(settings, &listing);
	if (!ret)
		ret = tern_listing_finish(&listing, devices, count);
	tern_listing_free(&listing);
	return ret;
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

int tern_link_domain_open(const struct tern_device *device,
			  const struct tern_link_settings *settings,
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

void tern_link_domain_close(struct tern_link_domain *domain)
{
	if (domain->device.class->domain_close)
		domain->device.class->domain_close(domain);
	free(domain);
}

int tern_link_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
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
