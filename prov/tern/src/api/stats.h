/* The statistics of the engine and the link, as rdma/fi_ext_tern.h offers them. */
#pragma once
#include <rdma/fi_ext_tern.h>

#include "api/ep.h"
#include "ops/pending.h"

/* These need the lock, and an enabled endpoint. */
void tern_stats_of_ep(const struct tern_ep *ep, struct fi_tern_ep_stats *stats);
void tern_stats_from_transport(const struct tern_ep *ep, const struct tern_peer_stats *peer,
			       struct fi_tern_peer_stats *stats);

/* The next peer. Its oldest operations join pending's list, and its counts replace pending's. */
bool tern_stats_of_peer(const struct tern_ep *ep, uint32_t *cursor,
			struct fi_tern_peer_stats *stats, struct tern_pending *pending);

/* An endpoint's fi_open_ops. */
int tern_stats_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
