/* Describing a port of an RDMA adapter. */
#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/verbs/verbs.h"

/* active_width and active_speed each have one bit set, whose position indexes these. */
static uint64_t speed_bps(const struct ibv_port_attr *port)
{
	static const uint64_t lanes[] = { 1, 4, 8, 12, 2 };
	static const uint64_t lane_mbps[] = {
		2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000
	};
	size_t width = ffs(port->active_width), speed = ffs(port->active_speed);

	if (!width || width > TERN_COUNT_OF(lanes) || !speed || speed > TERN_COUNT_OF(lane_mbps))
		return 0;
	return lanes[width - 1] * lane_mbps[speed - 1] * 1000000;
}

void tern_verbs_describe_nic(struct tern_nic *nic, struct ibv_device *adapter,
			     const struct ibv_port_attr *port, const struct in6_addr *gid)
{
	char link[PATH_MAX], path[PATH_MAX];

	TERN_NIC_SET(nic, name, adapter->name);
	TERN_NIC_SET(nic, network_type,
		     port->link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
	inet_ntop(AF_INET6, gid, nic->address, sizeof(nic->address));
	nic->speed_bps = speed_bps(port);
	nic->mtu = 256U << (port->active_mtu - IBV_MTU_256);
	nic->state = port->state == IBV_PORT_ACTIVE ? FI_LINK_UP : FI_LINK_DOWN;
	snprintf(link, sizeof(link), "%s/device", adapter->ibdev_path);
	if (realpath(link, path))
		tern_nic_set_bus(nic, basename(path));
}
