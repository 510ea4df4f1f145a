/* Collects devices, keeps those that FI_TERN_IFACE allows, and sorts them best first. */
#pragma once
#include <netinet/in.h>

#include "link/device.h"

#define TERN_LISTING_MAX_FILTERS 32

/* One item of FI_TERN_IFACE. */
struct tern_filter {
	char text[64]; /* without the ^ of an exclusion */
	bool excludes, is_subnet, matched;
	struct in6_addr subnet; /* IPv4 is mapped */
	unsigned prefix_bits;
};

struct tern_listing {
	const char *setting; /* the name of the one that the filters came from */
	struct tern_filter filters[TERN_LISTING_MAX_FILTERS];
	size_t filter_count;
	struct tern_listing_entry *entries;
	size_t count;
};

/* The names by which FI_TERN_IFACE can select a device. Each may be NULL. */
struct tern_device_aliases {
	const char *interface, *rdma_device, *domain;
	const struct in6_addr *host; /* IPv4 is mapped */
};

/* A device's rank is the sum of these, and lower is better. Each outweighs all before it. */
enum {
	TERN_RANK_TEMPORARY = 1 << 0,
	TERN_RANK_DEPRECATED = 1 << 1,
	TERN_RANK_IPV6 = 1 << 2,
	TERN_RANK_NO_DEFAULT_ROUTE = 1 << 3,
	TERN_RANK_LINK_LOCAL = 1 << 4,
	TERN_RANK_NO_CARRIER = 1 << 5,
	TERN_RANK_LOOPBACK = 1 << 6,
	TERN_RANK_NOT_IP = 1 << 7,
	TERN_RANK_LIMIT = 1 << 8,
};

/* -FI_EINVAL if the setting is malformed. Allocates nothing until a device is added. */
int tern_listing_init(struct tern_listing *listing, const char *setting, const char *value);

/*
 * The index of the first filter that selects the device, 0 if there are only exclusions or no
 * filters, or -1 if it is not wanted. Marks each that matches, so that it is not reported as
 * unknown.
 */
int tern_listing_preference(struct tern_listing *listing,
			    const struct tern_device_aliases *aliases);

/* Adds a copy of the device, if the filters allow it. -FI_ENOMEM. */
int tern_listing_add(struct tern_listing *listing, const struct tern_device *device,
		     const struct tern_device_aliases *aliases, unsigned rank);

/* Gives the devices in order. If there are none: -FI_ENODATA, or -FI_EINVAL for an unknown name. */
int tern_listing_finish(struct tern_listing *listing, struct tern_device **devices, size_t *count);

void tern_listing_free(struct tern_listing *listing);
