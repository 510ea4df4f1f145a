/* This host's IP addresses, as ports. */
#pragma once
#include "link/listing.h"

struct tern_interface {
	struct tern_device device; /* without a class; the fabric is the subnet */
	struct in6_addr host;
	unsigned rank;
};

/* Calls visit for each address of each interface that is up, until it returns an error. */
int tern_interface_each(int (*visit)(void *context, struct tern_interface *interface),
			void *context);
