/* The nic of an fi_info, which libfabric copies, prints and frees through its ops. */
#pragma once
#include "link/nic.h"

/* NULL without memory. */
struct fid_nic *tern_nic_fid_new(const struct tern_nic *nic);

/*
 * Frees the nic of each entry that is not as good as the first. MPICH and Sandia OpenSHMEM ignore
 * the order of entries that have one, and would spread ranks over other networks, docker0 included.
 */
void tern_nic_drop_on_other_networks(struct fi_info *first);
