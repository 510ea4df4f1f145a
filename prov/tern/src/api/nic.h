/* The nic of an fi_info, which libfabric copies, prints and frees through its ops. */
#pragma once
#include "link/nic.h"

/* NULL without memory. */
struct fid_nic *tern_nic_fid_new(const struct tern_nic *nic);

/*
 * MPICH ignores the order of entries that have a bus address, prefers them to those without, and
 * takes the first by name. So only those that are as good as the first entry keep theirs.
 */
void tern_nic_hide_other_buses(struct fi_info *first);
