#include "api/nic.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/fid.h"

/* One allocation: the attributes point into facts. */
struct nic_fid {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_link_attr link;
	struct tern_nic facts;
};

static struct nic_fid *nic_of(const struct fid *fid)
{
	return tern_container_of(fid, struct nic_fid, fid.fid);
}

static int nic_close(struct fid *fid)
{
	free(nic_of(fid));
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	struct fid_nic **copy = arg;

	if (command != FI_DUP)
		return tern_no_control(fid, command, arg);
	*copy = tern_nic_fid_new(&nic_of(fid)->facts);
	return *copy ? 0 : -FI_ENOMEM;
}

/* Appends to buf, in the layout that libfabric gives other providers' nics. */
static int nic_tostr(const struct fid *fid, char *buf, size_t len)
{
	static const char *const states[] = { [FI_LINK_UNKNOWN] = "FI_LINK_UNKNOWN",
					      [FI_LINK_DOWN] = "FI_LINK_DOWN",
					      [FI_LINK_UP] = "FI_LINK_UP" };
	const struct tern_nic *nic = &nic_of(fid)->facts;
	const struct fi_pci_attr *pci = &nic->bus.attr.pci;
	size_t used = strnlen(buf, len);
	char bus[256] = "FI_BUS_UNKNOWN";

	if (nic->bus.bus_type == FI_BUS_PCI)
		snprintf(bus, sizeof(bus),
			 "FI_BUS_PCI\n"
			 "            fi_pci_attr:\n"
			 "                domain_id: %u\n"
			 "                bus_id: %u\n"
			 "                device_id: %u\n"
			 "                function_id: %u",
			 pci->domain_id, pci->bus_id, pci->device_id, pci->function_id);
	snprintf(buf + used, len - used,
		 "    nic:\n"
		 "        fi_device_attr:\n"
		 "            name: %s\n"
		 "            driver: %s\n"
		 "            firmware: %s\n"
		 "        fi_bus_attr:\n"
		 "            bus_type: %s\n"
		 "        fi_link_attr:\n"
		 "            address: %s\n"
		 "            mtu: %u\n"
		 "            speed: %zu\n"
		 "            state: %s\n"
		 "            network_type: %s\n",
		 nic->name, nic->driver, nic->firmware, bus, nic->address, nic->mtu,
		 nic_of(fid)->link.speed, states[nic->state <= FI_LINK_UP ? nic->state : 0],
		 nic->network_type);
	return 0;
}

static struct fi_ops nic_ops = {
	.size = sizeof(struct fi_ops),
	.close = nic_close,
	.bind = tern_no_bind,
	.control = nic_control,
	.ops_open = tern_no_ops_open,
	.tostr = nic_tostr,
	.ops_set = tern_no_ops_set,
};

static char *or_null(char *text)
{
	return *text ? text : NULL;
}

struct fid_nic *tern_nic_fid_new(const struct tern_nic *nic)
{
	struct nic_fid *made = malloc(sizeof(*made));

	if (!made)
		return NULL;
	made->facts = *nic;
	made->device = (struct fi_device_attr){
		.name = or_null(made->facts.name),
		.driver = or_null(made->facts.driver),
		.firmware = or_null(made->facts.firmware),
	};
	made->link = (struct fi_link_attr){
		.address = or_null(made->facts.address),
		.mtu = nic->mtu,
		.speed = tern_min(nic->speed_bps, SIZE_MAX),
		.state = nic->state,
		.network_type = or_null(made->facts.network_type),
	};
	made->fid = (struct fid_nic){
		.fid = { .fclass = FI_CLASS_NIC, .ops = &nic_ops },
		.device_attr = &made->device,
		.bus_attr = &made->facts.bus,
		.link_attr = &made->link,
	};
	return &made->fid;
}

static bool is_as_good(const struct fi_info *info, const struct fi_info *first)
{
	return !strcmp(info->domain_attr->name, first->domain_attr->name) ||
	       (!strcmp(info->fabric_attr->name, first->fabric_attr->name) &&
		info->nic->bus_attr->bus_type == first->nic->bus_attr->bus_type &&
		info->nic->link_attr->state == first->nic->link_attr->state);
}

void tern_nic_drop_on_other_networks(struct fi_info *first)
{
	for (struct fi_info *info = first->next; info; info = info->next) {
		if (!is_as_good(info, first)) {
			nic_close(&info->nic->fid);
			info->nic = NULL;
		}
	}
}
