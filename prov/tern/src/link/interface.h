/* This host's IP addresses, each as a device. */
#pragma once
#include "link/listing.h"

struct tern_interface {
	struct tern_device device; /* its class is unset, and its fabric is the subnet */
	struct in6_addr host;
	unsigned rank;
};

/* Calls visit for each address of each interface that is up. Stops at a non-zero result. */
int tern_interface_each(int (*visit)(void *context, struct tern_interface *interface),
			void *context);
