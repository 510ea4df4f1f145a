/* This host's IP addresses, each as a device. */
#pragma once
#include "link/listing.h"

struct tern_interface {
	struct tern_device device; /* its class is unset, and its fabric is the subnet */
	struct in6_addr host;
	unsigned rank;
};

/*
 * Lists each usable address of each interface that is up, in an array that the caller frees. 0 or
 * -FI_E*.
 */
int tern_interface_list(struct tern_interface **interfaces, size_t *count);
