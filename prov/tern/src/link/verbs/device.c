/* Listing each active InfiniBand or RoCE port as a device, and opening its adapter. */
#include <inttypes.h>
#include <net/if.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>

#include "link/ib_name.h"
#include "link/inet.h"
#include "link/listing.h"
#include "link/verbs/verbs.h"
#include "util/log.h"

/* The top bit of a partition key tells full members from limited ones. */
#define PKEY_PARTITION_MASK 0x7fff

/* One port of an adapter, while it is being listed. */
struct port_query {
	const struct tern_link_settings *settings;
	struct tern_listing *listing;
	struct ibv_context *context;
	struct ibv_port_attr attr;
	uint8_t number;
	struct tern_device device;
};

struct gid {
	struct in6_addr host;
	char interface[IF_NAMESIZE];
	uint32_t index;
	unsigned penalty;
};

int tern_verbs_failed(const struct tern_verbs_domain *domain, const char *call)
{
	int error = errno ? errno : FI_EIO;

	TERN_WARN(FI_LOG_DOMAIN, "%s failed on %s: %s%s\n", call, domain->base.device.domain_name,
		  strerror(error), error == ENOMEM ? " (is ulimit -l too low?)" : "");
	return -error;
}

static void name_domain(char *name, struct ibv_device *ib_device, unsigned port_number)
{
	snprintf(name, TERN_DEVICE_NAME_MAX, "%s:%u", ibv_get_device_name(ib_device), port_number);
}

static int verbs_domain_open(struct tern_link_domain *base)
{
	struct tern_verbs_domain *domain = tern_container_of(base, struct tern_verbs_domain, base);
	struct ibv_device **ib_devices = ibv_get_device_list(NULL);
	char name[TERN_DEVICE_NAME_MAX];
	int ret = 0;

	if (!ib_devices)
		return tern_verbs_failed(domain, "ibv_get_device_list");
	errno = ENODEV;
	for (struct ibv_device **ib_device = ib_devices; *ib_device && !domain->context;
	     ib_device++) {
		name_domain(name, *ib_device, base->device.private[TERN_VERBS_PORT_NUMBER]);
		if (!strcmp(name, base->device.domain_name))
			domain->context = ibv_open_device(*ib_device);
	}
	if (!domain->context) {
		ret = tern_verbs_failed(domain, "ibv_open_device");
	} else if (!(domain->pd = ibv_alloc_pd(domain->context))) {
		ret = tern_verbs_failed(domain, "ibv_alloc_pd");
		ibv_close_device(domain->context);
	} else {
		tern_neighbours_init(&domain->neighbours);
	}
	ibv_free_device_list(ib_devices);
	return ret;
}

static void verbs_domain_close(struct tern_link_domain *base)
{
	struct tern_verbs_domain *domain = tern_container_of(base, struct tern_verbs_domain, base);

	tern_neighbours_fini(&domain->neighbours);
	ibv_dealloc_pd(domain->pd);
	ibv_close_device(domain->context);
}

static const struct tern_link_class verbs_class = {
	.names = &tern_ib_names,
	.domain_size = sizeof(struct tern_verbs_domain),
	.domain_open = verbs_domain_open,
	.domain_close = verbs_domain_close,
	.open = tern_verbs_open,
};

/*
 * The penalty is highest for RoCE v1 and then for link-local GIDs, which cross no router, and
 * lowest for IPv6, which is less widely routed than IPv4.
 */
static bool read_gid(const struct port_query *query, uint32_t index, struct gid *gid)
{
	struct ibv_gid_entry entry;

	if (ibv_query_gid_ex(query->context, query->number, index, &entry, 0))
		return false;
	*gid = (struct gid){ .index = index };
	memcpy(&gid->host, &entry.gid, sizeof(gid->host));
	if (entry.ndev_ifindex)
		if_indextoname(entry.ndev_ifindex, gid->interface);
	if (entry.gid_type != IBV_GID_TYPE_IB)
		gid->penalty = (entry.gid_type == IBV_GID_TYPE_ROCE_V1) << 2 |
			       tern_inet_is_link_local(&gid->host) << 1 |
			       !IN6_IS_ADDR_V4MAPPED(&gid->host);
	return true;
}

static struct tern_device_aliases aliases_of(const struct port_query *query, const struct gid *gid)
{
	return (struct tern_device_aliases){
		.interface = gid->interface,
		.rdma_device = ibv_get_device_name(query->context->device),
		.domain = query->device.domain_name,
		.host = &gid->host,
	};
}

static bool choose_gid(const struct port_query *query, struct gid *best)
{
	int wanted = query->settings->gid_index, best_preference = -1;
	struct gid gid;

	if (wanted >= 0) {
		if (read_gid(query, wanted, best))
			return true;
		TERN_WARN(FI_LOG_CORE, "FI_TERN_GID_INDEX: %s has no GID %d\n",
			  query->device.domain_name, wanted);
		return false;
	}
	for (int index = 0; index < query->attr.gid_tbl_len; index++) {
		struct tern_device_aliases aliases = aliases_of(query, &gid);
		int preference = read_gid(query, index, &gid)
					 ? tern_listing_preference(query->listing, &aliases)
					 : -1;

		if (preference >= 0 &&
		    (best_preference < 0 || preference < best_preference ||
		     (preference == best_preference && gid.penalty < best->penalty))) {
			best_preference = preference;
			*best = gid;
		}
	}
	return best_preference >= 0;
}

/* The key's index in the port's table, or -1. */
static int choose_pkey(const struct port_query *query, uint16_t *pkey)
{
	int wanted = query->settings->pkey;
	__be16 entry;

	for (int index = 0; index < query->attr.pkey_tbl_len; index++) {
		if (ibv_query_pkey(query->context, query->number, index, &entry))
			break;
		*pkey = be16toh(entry);
		if (*pkey & PKEY_PARTITION_MASK &&
		    (wanted < 0 || !((*pkey ^ wanted) & PKEY_PARTITION_MASK)))
			return index;
	}
	TERN_WARN(FI_LOG_CORE, "FI_TERN_PKEY: %s is not in that partition\n",
		  query->device.domain_name);
	return -1;
}

static int list_port(struct port_query *query)
{
	bool roce = query->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	struct tern_device *device = &query->device;
	struct tern_device_aliases aliases;
	union tern_ib_name name = { 0 };
	uint64_t subnet;
	struct gid gid;
	int pkey_index;

	*device = (struct tern_device){
		.class = &verbs_class,
		.addr_format = FI_ADDR_IB_UD,
		.name_len = sizeof(name),
		.max_datagram = 256U << (query->attr.active_mtu - IBV_MTU_256),
	};
	name_domain(device->domain_name, query->context->device, query->number);
	if (device->max_datagram < TERN_DATAGRAM_MIN) {
		TERN_INFO(FI_LOG_CORE, "skipping %s: its MTU is too small\n", device->domain_name);
		return 0;
	}
	if (!choose_gid(query, &gid) || (pkey_index = choose_pkey(query, &name.pkey)) < 0)
		return 0;

	tern_verbs_describe_nic(&device->nic, query->context->device, &query->attr, &gid.host);
	name.gid = gid.host;
	name.lid = query->attr.lid;
	device->addr = name.addr;
	device->private[TERN_VERBS_PORT_NUMBER] = query->number;
	device->private[TERN_VERBS_GID_INDEX] = gid.index;
	device->private[TERN_VERBS_PKEY_INDEX] = pkey_index;
	device->private[TERN_VERBS_ALWAYS_GLOBAL] =
		roce || query->attr.flags & IBV_QPF_GRH_REQUIRED;
	memcpy(&subnet, &gid.host, sizeof(subnet));
	if (roce)
		snprintf(device->fabric_name, TERN_DEVICE_NAME_MAX, "RoCE");
	else
		snprintf(device->fabric_name, TERN_DEVICE_NAME_MAX, "IB-%016" PRIx64,
			 be64toh(subnet));
	aliases = aliases_of(query, &gid);
	return tern_listing_add(query->listing, device, &aliases, TERN_RANK_NOT_IP);
}

/* FI_TERN_IFACE may name a port or adapter that exists but is unusable. That is not an error. */
static void mark_filters_matched(struct port_query *query, struct ibv_device *ib_device)
{
	char domain[TERN_DEVICE_NAME_MAX];
	struct tern_device_aliases aliases = { .rdma_device = ibv_get_device_name(ib_device),
					       .domain = domain };

	name_domain(domain, ib_device, query->number);
	tern_listing_preference(query->listing, &aliases);
}

static int list_device(struct port_query *query, struct ibv_device *ib_device)
{
	struct ibv_device_attr attr;
	int ret = 0;

	query->number = 1;
	mark_filters_matched(query, ib_device);
	/* iWARP has no datagrams. */
	if (ib_device->transport_type != IBV_TRANSPORT_IB)
		return 0;
	query->context = ibv_open_device(ib_device);
	if (!query->context) {
		TERN_INFO(FI_LOG_CORE, "skipping %s: %s\n", ibv_get_device_name(ib_device),
			  strerror(errno));
		return 0;
	}
	if (ibv_query_device(query->context, &attr))
		attr.phys_port_cnt = 0;
	for (unsigned number = 1; number <= attr.phys_port_cnt && !ret; number++) {
		query->number = number;
		mark_filters_matched(query, ib_device);
		if (!ibv_query_port(query->context, number, &query->attr) &&
		    query->attr.state == IBV_PORT_ACTIVE)
			ret = list_port(query);
	}
	ibv_close_device(query->context);
	return ret;
}

int tern_verbs_list(const struct tern_link_settings *settings, struct tern_listing *listing)
{
	struct port_query query = { .settings = settings, .listing = listing };
	struct ibv_device **ib_devices = ibv_get_device_list(NULL);
	int ret = 0;

	if (!ib_devices)
		return 0;
	for (struct ibv_device **ib_device = ib_devices; *ib_device && !ret; ib_device++)
		ret = list_device(&query, *ib_device);
	ibv_free_device_list(ib_devices);
	return ret;
}
