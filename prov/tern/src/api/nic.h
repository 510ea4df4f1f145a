/* The nic of an fi_info, which libfabric copies, prints and frees through its ops. */
#pragma once
#include "link/nic.h"

/* NULL without memory. */
struct fid_nic *tern_nic_fid_new(const struct tern_nic *nic);
