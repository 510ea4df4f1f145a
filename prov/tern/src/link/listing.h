/* Collects ports, keeps those that FI_TERN_IFACE allows, and puts the best first. */
#pragma once
#include <netinet/in.h>

#include "link/device.h"

#define TERN_LISTING_MAX_FILTERS 32

/* One item of FI_TERN_IFACE. */
struct tern_filter {
	char text[64];
	bool is_subnet, matched;
	struct in6_addr subnet; /* IPv4 is mapped */
	unsigned prefix_bits;
};

struct tern_listing {
	struct tern_filter filters[TERN_LISTING_MAX_FILTERS];
	size_t filter_count;
	struct tern_listed *entries;
	size_t count;
};

/* What FI_TERN_IFACE may call a port. Each may be NULL. */
struct tern_device_aliases {
	const char *interface, *rdma_device, *domain;
	const struct in6_addr *host; /* IPv4 is mapped */
};

/* A port's rank is the sum of its drawbacks. Each outweighs all those before it. */
enum {
	TERN_RANK_IPV6 = 1 << 0,
	TERN_RANK_NO_DEFAULT_ROUTE = 1 << 1,
	TERN_RANK_LINK_LOCAL = 1 << 2,
	TERN_RANK_NO_CARRIER = 1 << 3,
	TERN_RANK_LOOPBACK = 1 << 4,
	TERN_RANK_NOT_IP = 1 << 5,
	TERN_RANK_LIMIT = 1 << 6,
};

/* -FI_EINVAL if the setting is malformed. Owns no memory until a port is added. */
int tern_listing_init(struct tern_listing *listing, const char *iface_setting);

/* The position of the first item of the setting that allows such a port, or -1. */
int tern_listing_preference(struct tern_listing *listing,
			    const struct tern_device_aliases *aliases);

/* Adds a copy of the port, if the setting allows it. -FI_ENOMEM. */
int tern_listing_add(struct tern_listing *listing, const struct tern_device *device,
		     const struct tern_device_aliases *aliases, unsigned rank);

/* Gives the ports in order. -FI_EINVAL if the setting names an unknown interface. */
int tern_listing_finish(struct tern_listing *listing, struct tern_device **devices, size_t *count);

void tern_listing_free(struct tern_listing *listing);
