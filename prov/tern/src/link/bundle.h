/* One link made of several, each on an interface of its own: an endpoint's rails. */
#pragma once
#include "link/device.h"

struct tern_bundle_member {
	struct tern_link *link;
	const struct tern_device *device;
};

/*
 * Moves the devices that can be further rails beside first to the front, and returns how many: at
 * most TERN_RAILS_MAX - 1. They keep their order, unless the fastest are to come first.
 */
size_t tern_bundle_choose(const struct tern_device *first, struct tern_device *devices,
			  size_t count, bool fastest_first);

/* Takes over the members' links, and closes them if it fails. 0 or a logged -FI_E*. */
int tern_bundle_open(const struct tern_bundle_member *members, size_t count, bool spare_slow_rails,
		     struct tern_link **link);
