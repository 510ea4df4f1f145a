/* The statistics of the engine and the link, as rdma/fi_ext_tern.h offers them. */
#pragma once
#include <rdma/fi_ext_tern.h>

#include "api/ep.h"

/* Both need the lock, and an enabled endpoint. */
void tern_stats_of_ep(const struct tern_ep *ep, struct fi_tern_ep_stats *stats);
bool tern_stats_of_peer(const struct tern_ep *ep, uint32_t *cursor,
			struct fi_tern_peer_stats *stats);

/* An endpoint's fi_open_ops. */
int tern_stats_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
