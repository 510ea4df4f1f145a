/* Names of unreliable-datagram queue pairs: libfabric's FI_ADDR_IB_UD. */
#pragma once
#include <netinet/in.h>

#include "link/class.h"

#define TERN_IB_GID_BYTES 16

/* The layout of libfabric's verbs provider, in host byte order, so that the two can talk. */
union tern_ib_name {
	struct tern_addr addr;
	struct {
		struct in6_addr gid;
		uint32_t qpn;
		uint16_t lid, pkey;
		uint16_t service; /* for that provider's name server; 0 in canonical form */
		uint8_t service_level;
		uint8_t padding[5];
	};
};

extern const struct tern_name_ops tern_ib_names;
