/* fi_join_collective: an endpoint's place in a group, which libfabric calls a multicast group. */
#pragma once
#include "api/ep.h"
#include "ops/group.h"

struct tern_mc {
	struct fid_mc fid;
	struct tern_ep *ep;
	struct tern_group *group; /* NULL if the endpoint is no member */
	uint32_t size, rank;
};

/* fi_join. */
int tern_join(struct fid_ep *ep, const void *addr, uint64_t flags, struct fid_mc **fid,
	      void *context);

/* The endpoint's group with this address, or NULL. Needs the lock. */
struct tern_mc *tern_mc_at(const struct tern_ep *ep, fi_addr_t addr);
