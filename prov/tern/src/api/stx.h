/*
 * Shared transmit contexts. fi_endpoint(3) leaves their meaning to the provider, and tern's
 * transmit queues hold no scarce resource. So each endpoint keeps its own, and sharing one never
 * makes a thread wait for another.
 */
#pragma once
#include <rdma/fi_endpoint.h>

#include "api/domain.h"

struct tern_stx {
	struct fid_stx fid;
	struct tern_domain *domain;
};

int tern_stx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **fid,
		  void *context);

static inline struct tern_stx *tern_stx_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_stx, fid.fid);
}
