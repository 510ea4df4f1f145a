/* What is known of the hardware under a device, for fi_info's nic. */
#pragma once
#include <rdma/fabric.h>

#include "util/base.h"

/* Plain data. What is unknown is zero or empty. */
struct tern_nic {
	char name[64], driver[32], firmware[32];
	char address[64]; /* on the link layer */
	char network_type[16];
	uint64_t speed_bps;
	uint32_t mtu;
	enum fi_link_state state;
	struct fi_bus_attr bus;
};

#define TERN_NIC_SET(nic, field, text) tern_nic_set_text((nic)->field, sizeof((nic)->field), text)

/* Copies as much as fits. */
void tern_nic_set_text(char *field, size_t size, const char *text);

/* Sets the bus from an address such as 0000:3b:00.1, and ignores any other kind. */
void tern_nic_set_bus(struct tern_nic *nic, const char *bus_address);

/*
 * Asks the kernel about the network interface nic->name, through any socket: its MTU, speed, driver
 * and bus. Not through sysfs, which may show another network namespace.
 */
void tern_nic_query(struct tern_nic *nic, int fd);

/* Takes over what another provider reports. */
void tern_nic_copy(struct tern_nic *nic, const struct fid_nic *from);

/* Whether this network interface exists, and is down or has no carrier right now. */
bool tern_nic_is_down(const struct tern_nic *nic);
