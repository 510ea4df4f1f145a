/* Finding the core provider's datagram domains, and opening one. */
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/core/core.h"
#include "link/ib_name.h"
#include "link/inet.h"
#include "link/interface.h"
#include "link/opaque_name.h"
#include "util/log.h"

/*
 * Private flags of fi_getinfo, the same in 1.17 and 2.x. The second lists the providers that
 * FI_PROVIDER=tern would hide.
 */
#define GETINFO_CORE_ONLY (1ULL << 59)
#define GETINFO_HIDDEN (1ULL << 60)

#define CORE_API_VERSION FI_VERSION(1, 17)

/* A domain of the core, described as a device. */
struct candidate {
	const struct fi_info *info;
	struct tern_device device;
	struct in6_addr host; /* for socket addresses */
	unsigned rank;
};

/* The core's domains, and the host's addresses to look them up in. */
struct offer {
	struct fi_info *infos;
	struct tern_interface *interfaces;
	size_t interface_count;
};

static const char *core_name(const struct tern_link_settings *settings)
{
	return settings->core_provider[0] ? settings->core_provider : "udp";
}

int tern_core_check(const struct tern_core_domain *domain, const char *call, int ret)
{
	if (ret)
		TERN_WARN(FI_LOG_DOMAIN, "%s failed on %s: %s\n", call,
			  domain->base.device.domain_name, fi_strerror(-ret));
	return ret;
}

/* libfabric holds no lock while it asks a provider, so this may run inside our own getinfo. */
static int get_core_info(const struct tern_link_settings *settings, struct fi_info **infos)
{
	static _Thread_local bool nested;
	const char *name = core_name(settings);
	struct fi_info *hints;
	int ret = -FI_ENODATA;

	if (nested)
		return -FI_ENODATA;
	hints = fi_allocinfo();
	if (!hints || !(hints->fabric_attr->prov_name = strdup(name))) {
		fi_freeinfo(hints);
		return -FI_ENOMEM;
	}
	hints->caps = FI_MSG;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_DGRAM;
	/* Our domain has one lane, which serialises its links. The cores of EFA and usNIC refuse
	 * more. */
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

	/* To libfabric these characters would make it a list of providers. */
	if (!strpbrk(name, ";^")) {
		nested = true;
		ret = fi_getinfo(CORE_API_VERSION, NULL, NULL, GETINFO_CORE_ONLY | GETINFO_HIDDEN,
				 hints, infos);
		nested = false;
	}
	fi_freeinfo(hints);
	if (ret)
		TERN_WARN(FI_LOG_CORE,
			  "FI_TERN_CORE_PROVIDER: \"%s\" is missing or has no datagram endpoint\n",
			  name);
	return ret;
}

static int get_offer(const struct tern_link_settings *settings, struct offer *offer)
{
	int ret = get_core_info(settings, &offer->infos);

	if (!ret && (ret = tern_interface_list(&offer->interfaces, &offer->interface_count)))
		fi_freeinfo(offer->infos);
	return ret;
}

static void free_offer(struct offer *offer)
{
	fi_freeinfo(offer->infos);
	free(offer->interfaces);
}

static int core_domain_open(struct tern_link_domain *base);
static void core_domain_close(struct tern_link_domain *base);

#define CORE_CLASS(name_ops)                                                                       \
	{                                                                                          \
		.names = &(name_ops), .domain_size = sizeof(struct tern_core_domain),              \
		.domain_open = core_domain_open, .domain_close = core_domain_close,                \
		.open = tern_core_open                                                             \
	}

static const struct tern_link_class inet_class = CORE_CLASS(tern_inet_names);
static const struct tern_link_class ib_class = CORE_CLASS(tern_ib_names);
static const struct tern_link_class opaque_class = CORE_CLASS(tern_opaque_names);

/* A core on an IP interface gets that interface's rank, scope and MTU. False if it is on none. */
static bool match_interface(const struct offer *offer, struct candidate *candidate)
{
	for (size_t i = 0; i < offer->interface_count; i++) {
		const struct tern_interface *interface = &offer->interfaces[i];
		struct tern_addr addr;

		if (!tern_inet_canonical(&interface->device, candidate->info->src_addr,
					 candidate->info->src_addrlen, &addr) ||
		    memcmp(&addr, &interface->device.addr, sizeof(addr)) != 0)
			continue;
		candidate->device = interface->device;
		candidate->device.class = &inet_class;
		candidate->host = interface->host;
		candidate->rank = interface->rank;
		return true;
	}
	return false;
}

/* False if we cannot use the domain: its names, datagram size or queues are unsuitable. */
static bool describe(const struct offer *offer, const struct fi_info *info,
		     struct candidate *candidate)
{
	struct tern_device *device = &candidate->device;
	const char *provider = info->fabric_attr->prov_name;

	*candidate = (struct candidate){
		.info = info,
		.device = { .addr_format = info->addr_format, .max_datagram = TERN_DATAGRAM_MAX },
		.rank = TERN_RANK_NOT_IP,
	};
	if (info->nic)
		tern_nic_copy(&device->nic, info->nic);
	if (info->addr_format == FI_ADDR_IB_UD) {
		device->class = &ib_class;
		device->name_len = sizeof(union tern_ib_name);
	} else if (!info->src_addr || info->src_addrlen > TERN_ADDR_MAX ||
		   info->addr_format == FI_ADDR_STR) {
		return false;
	} else if (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
		   info->addr_format == FI_SOCKADDR_IN6) {
		if (!match_interface(offer, candidate))
			return false;
	} else {
		device->class = &opaque_class;
		device->name_len = info->src_addrlen;
		memcpy(&device->addr, info->src_addr, info->src_addrlen);
	}
	device->max_datagram = tern_min(device->max_datagram, info->ep_attr->max_msg_size);
	snprintf(device->fabric_name, TERN_DEVICE_NAME_MAX, "%s:%s", provider,
		 info->fabric_attr->name);
	snprintf(device->domain_name, TERN_DEVICE_NAME_MAX, "%s:%s", provider,
		 info->domain_attr->name);
	return device->max_datagram >= TERN_DATAGRAM_MIN && info->tx_attr->size &&
	       info->rx_attr->size > 1 && info->ep_attr->msg_prefix_size <= TERN_DATAGRAM_MAX;
}

/* Providers for RDMA adapters name a datagram domain ADAPTER-dgram, or the like. */
static void name_rdma_device(char rdma_device[TERN_DEVICE_NAME_MAX], const char *domain)
{
	const char *suffix = strstr(domain, "-dgr");

	snprintf(rdma_device, TERN_DEVICE_NAME_MAX, "%.*s", suffix ? (int)(suffix - domain) : 0,
		 domain);
}

int tern_core_list(const struct tern_link_settings *settings, struct tern_listing *listing)
{
	struct candidate candidate;
	struct offer offer;
	int ret = get_offer(settings, &offer);

	if (ret)
		return ret;
	for (const struct fi_info *info = offer.infos; info && !ret; info = info->next) {
		char rdma_device[TERN_DEVICE_NAME_MAX];
		struct tern_device_aliases aliases = {
			.interface = info->domain_attr->name,
			.rdma_device = rdma_device,
		};

		name_rdma_device(rdma_device, info->domain_attr->name);
		if (!describe(&offer, info, &candidate)) {
			tern_listing_preference(listing, &aliases);
			TERN_INFO(FI_LOG_CORE, "skipping %s: unusable names or datagram size\n",
				  info->domain_attr->name);
			continue;
		}
		aliases.domain = candidate.device.domain_name;
		if (candidate.device.class == &inet_class)
			aliases.host = &candidate.host;
		ret = tern_listing_add(listing, &candidate.device, &aliases, candidate.rank);
	}
	free_offer(&offer);
	return ret;
}

/* A tern_device cannot own an fi_info, so look up the core's entry again. */
static int find_info(struct tern_core_domain *domain)
{
	const struct tern_device *device = &domain->base.device;
	struct candidate candidate;
	struct fi_info *info;
	struct offer offer;
	int ret = get_offer(&domain->base.settings, &offer);

	if (ret)
		return ret;
	for (info = offer.infos; info; info = info->next)
		if (describe(&offer, info, &candidate) &&
		    !strcmp(candidate.device.domain_name, device->domain_name) &&
		    !memcmp(&candidate.device.addr, &device->addr, sizeof(device->addr)))
			break;
	if (!info)
		ret = tern_core_check(domain, "fi_getinfo", -FI_ENODEV);
	else if (!(domain->info = fi_dupinfo(info)))
		ret = -FI_ENOMEM;
	free_offer(&offer);
	return ret;
}

static int core_domain_open(struct tern_link_domain *base)
{
	struct tern_core_domain *domain = tern_container_of(base, struct tern_core_domain, base);
	int ret = find_info(domain);

	if (ret)
		return ret;
	ret = tern_core_check(domain, "fi_fabric",
			      fi_fabric(domain->info->fabric_attr, &domain->fabric, NULL));
	if (ret)
		goto err_free_info;
	ret = tern_core_check(domain, "fi_domain",
			      fi_domain(domain->fabric, domain->info, &domain->domain, NULL));
	if (ret)
		goto err_close_fabric;
	return 0;

err_close_fabric:
	fi_close(&domain->fabric->fid);
err_free_info:
	fi_freeinfo(domain->info);
	return ret;
}

static void core_domain_close(struct tern_link_domain *base)
{
	struct tern_core_domain *domain = tern_container_of(base, struct tern_core_domain, base);

	fi_close(&domain->domain->fid);
	fi_close(&domain->fabric->fid);
	fi_freeinfo(domain->info);
}
