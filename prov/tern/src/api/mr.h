/* Memory regions. Nothing is pinned: a region only says what peers may reach. */
#pragma once
#include <rdma/fi_domain.h>

extern struct fi_ops_mr tern_mr_ops;
