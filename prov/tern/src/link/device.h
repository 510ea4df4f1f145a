/*
 * Finding and opening links: all that api/ knows of them. A device is a place where endpoints can
 * open: an address of a network interface, a core provider's domain, or a port of an RDMA adapter.
 * Each becomes one libfabric domain. Calls return 0 or -FI_E*, and log the cause of a failure.
 */
#pragma once
#include "link/link.h"
#include "link/nic.h"

#define TERN_DEVICE_NAME_MAX 128

enum tern_link_choice {
	TERN_LINK_ANY, /* the udp devices, then the verbs ones */
	TERN_LINK_UDP,
	TERN_LINK_CORE,
	TERN_LINK_VERBS,
};

/* Probabilities for each datagram. If all three are 0, no fault wrapper is used. */
struct tern_faults {
	double drop, dup, reorder;
	uint64_t seed;
};

struct tern_link_settings {
	enum tern_link_choice choice;
	char core_provider[TERN_DEVICE_NAME_MAX];
	char iface[256]; /* FI_TERN_IFACE; empty allows all */
	char rails[256]; /* FI_TERN_RAILS, unless it is auto */
	bool auto_rails;
	uint16_t port_min, port_max;  /* for endpoints that name no port; 0: any */
	uint32_t socket_buffer_bytes; /* what to ask the kernel for, each way */
	bool offload;		      /* use GSO and GRO */
	int gid_index;		      /* -1: a routable RoCE v2 GID */
	int pkey;		      /* -1: the RDMA port's first */
	int verbs_traffic_class;      /* -1: from the endpoint's DSCP */
	int service_level;	      /* -1: the peer's, or from the traffic class */
	struct tern_faults faults;
};

struct tern_link_class;

/* Plain data, which may be copied. */
struct tern_device {
	const struct tern_link_class *class;
	char fabric_name[TERN_DEVICE_NAME_MAX];
	char domain_name[TERN_DEVICE_NAME_MAX];
	uint32_t addr_format;	       /* libfabric's FI_SOCKADDR_IN, ... */
	uint32_t name_len;	       /* of every name on this device; at most TERN_ADDR_MAX */
	struct tern_addr addr;	       /* our own address, without a port or queue pair */
	struct tern_addr network_mask; /* the bits of addr that its subnet shares; or none */
	uint32_t max_datagram;
	bool loopback;
	bool takes_wildcard; /* an endpoint may hear every address of the host */
	struct tern_nic nic;
	uint64_t private[8]; /* for the class's own use */
};

/*
 * What the system has answered about one node and service, so that it is asked once and not for
 * each device. Starts zeroed.
 */
struct tern_lookups {
	struct tern_family_lookups {
		bool name_asked, name_found, route_asked, route_found;
		struct tern_addr name, route_dest, route_source;
	} ipv4, ipv6;
};

/* What the endpoints of one domain share. */
struct tern_link_domain;

/*
 * Lists the devices that the settings allow, best first, in an array that the caller frees.
 * -FI_ENODATA if there are none.
 */
int tern_device_list(const struct tern_link_settings *settings, struct tern_device **devices,
		     size_t *count);

/*
 * Checks a peer's name of len bytes and makes it canonical. -FI_EINVAL, not logged, if it names no
 * endpoint: all zeroes, another family, no port.
 */
int tern_device_import(const struct tern_device *device, const void *name, size_t len,
		       struct tern_addr *addr);

/*
 * Turns the name requested for an endpoint into an address on this device. The port may be 0. A
 * wildcard host becomes the device's own, unless it has a port and the device takes_wildcard.
 * -FI_EADDRNOTAVAIL, not logged, if the address belongs to another device.
 */
int tern_device_localise(const struct tern_device *device, const void *name, size_t len,
			 struct tern_addr *addr);

/*
 * Resolves a node and a service, either of which may be NULL, to a name in the device's format.
 * node may be a string that tern_device_format wrote. flags may hold FI_NUMERICHOST. A NULL node
 * means the device's own address. -FI_ENODATA if there is no such
 * name, or its zone is another link. lookups may be NULL.
 */
int tern_device_resolve(const struct tern_device *device, const char *node, const char *service,
			uint64_t flags, struct tern_lookups *lookups, struct tern_addr *addr);

/*
 * 2 if the system would route to dest through this device, 1 if it might reach dest, else 0.
 * lookups may be NULL.
 */
int tern_device_reach(const struct tern_device *device, const struct tern_addr *dest,
		      struct tern_lookups *lookups);

/* Whether its names have ports. Only then may the next two be called. */
bool tern_device_has_ports(const struct tern_device *device);
uint16_t tern_device_port(const struct tern_addr *addr);

/* Adds to the port. False, with nothing changed, if the result is no port. */
bool tern_device_shift_port(struct tern_addr *addr, int by);

/* Writes a name as text, like snprintf. */
int tern_device_format(const struct tern_device *device, const void *name, char *text, size_t size);

int tern_link_domain_open(const struct tern_device *device,
			  const struct tern_link_settings *settings,
			  struct tern_link_domain **domain);
void tern_link_domain_close(struct tern_link_domain *domain);

/*
 * Opens a link at local, which is from tern_device_localise or is the device's addr. Wraps it if
 * the settings ask for faults, and joins it with a link on each further rail.
 */
int tern_link_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		   struct tern_link **link);
