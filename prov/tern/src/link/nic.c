#include "link/nic.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

void tern_nic_set_text(char *field, size_t size, const char *text)
{
	size_t len = tern_min(strlen(text), size - 1);

	memcpy(field, text, len);
	field[len] = '\0';
}

void tern_nic_set_bus(struct tern_nic *nic, const char *bus_address)
{
	static const char separators[] = "::.";
	static const unsigned long limits[] = { UINT16_MAX, UINT8_MAX, 31, 7 };
	unsigned long parts[TERN_COUNT_OF(limits)];
	char *end;

	for (size_t i = 0; i < TERN_COUNT_OF(limits); i++) {
		parts[i] = strtoul(bus_address, &end, 16);
		if (end == bus_address || *end != separators[i] || parts[i] > limits[i])
			return;
		bus_address = end + 1;
	}
	nic->bus.bus_type = FI_BUS_PCI;
	nic->bus.attr.pci = (struct fi_pci_attr){ parts[0], parts[1], parts[2], parts[3] };
}

static bool ask(const struct tern_nic *nic, int fd, unsigned long command, struct ifreq *request)
{
	tern_nic_set_text(request->ifr_name, sizeof(request->ifr_name), nic->name);
	return !ioctl(fd, command, request);
}

void tern_nic_query(struct tern_nic *nic, int fd)
{
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	struct ethtool_cmd link = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { 0 };

	if (ask(nic, fd, SIOCGIFMTU, &request))
		nic->mtu = request.ifr_mtu;
	request.ifr_data = (void *)&link;
	if (ask(nic, fd, SIOCETHTOOL, &request)) {
		/* ethtool_cmd_speed overflows an int when the speed is unknown. */
		uint32_t mbit = (uint32_t)link.speed_hi << 16 | link.speed;

		nic->speed_bps = mbit == (uint32_t)SPEED_UNKNOWN ? 0 : mbit * UINT64_C(1000000);
	}
	request.ifr_data = (void *)&driver;
	if (ask(nic, fd, SIOCETHTOOL, &request)) {
		TERN_NIC_SET(nic, driver, driver.driver);
		TERN_NIC_SET(nic, firmware, driver.fw_version);
		driver.bus_info[sizeof(driver.bus_info) - 1] = '\0';
		tern_nic_set_bus(nic, driver.bus_info);
	}
}

static const char *or_empty(const char *text)
{
	return text ? text : "";
}

void tern_nic_copy(struct tern_nic *nic, const struct fid_nic *from)
{
	if (from->device_attr) {
		TERN_NIC_SET(nic, name, or_empty(from->device_attr->name));
		TERN_NIC_SET(nic, driver, or_empty(from->device_attr->driver));
		TERN_NIC_SET(nic, firmware, or_empty(from->device_attr->firmware));
	}
	if (from->link_attr) {
		TERN_NIC_SET(nic, address, or_empty(from->link_attr->address));
		TERN_NIC_SET(nic, network_type, or_empty(from->link_attr->network_type));
		nic->speed_bps = from->link_attr->speed;
		nic->mtu = from->link_attr->mtu;
		nic->state = from->link_attr->state;
	}
	if (from->bus_attr)
		nic->bus = *from->bus_attr;
}

bool tern_nic_is_down(const struct tern_nic *nic)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };
	bool down;

	if (fd < 0)
		return false;
	down = ask(nic, fd, SIOCGIFFLAGS, &request) && !(request.ifr_flags & IFF_RUNNING);
	close(fd);
	return down;
}
