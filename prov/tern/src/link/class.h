/* What each kind of link implements for device.c. Private to link/. */
#pragma once
#include "link/device.h"

/* One address format. Each call has the contract of the tern_device_* call of its name. */
struct tern_name_ops {
	int (*import)(const struct tern_device *device, const void *name, size_t len,
		      struct tern_addr *addr);
	int (*localise)(const struct tern_device *device, const void *name, size_t len,
			struct tern_addr *addr);
	int (*resolve)(const struct tern_device *device, const char *node, const char *service,
		       uint64_t flags, struct tern_lookups *lookups, struct tern_addr *addr);
	int (*reach)(const struct tern_device *device, const struct tern_addr *dest,
		     struct tern_lookups *lookups);
	int (*format)(const struct tern_device *device, const void *name, char *text, size_t size);
};

/* The first member of each class's domain struct. */
struct tern_link_domain {
	struct tern_device device;
	struct tern_link_settings settings;
	_Atomic uint32_t links_opened; /* gives each link its own seed for faults */
	bool pinned; /* its datagrams must leave by its own interface, whatever the routes say */
	uint8_t further_count;
	struct tern_link_domain *further[TERN_RAILS_MAX - 1]; /* the other rails */
};

struct tern_link_class {
	const struct tern_name_ops *names;
	size_t domain_size; /* device.c allocates it, zeroed but for the first member */

	/* Both NULL where the links of a domain share nothing. */
	int (*domain_open)(struct tern_link_domain *domain);
	void (*domain_close)(struct tern_link_domain *domain);

	int (*open)(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		    struct tern_link **link);
};

/* Each adds its devices to a listing. Finding none is not an error. */
struct tern_listing;
int tern_udp_list(struct tern_listing *listing);
int tern_core_list(const struct tern_link_settings *settings, struct tern_listing *listing);
int tern_verbs_list(const struct tern_link_settings *settings, struct tern_listing *listing);
