#include "common/statistics.h"

#include <string.h>

static struct fi_tern_ops_stats *open_ops(struct fabric *fabric)
{
	void *ops;

	/* Some providers leave the ops_open slot empty, so only tern is asked. */
	if (strcmp(fabric->info->fabric_attr->prov_name, "tern") != 0 ||
	    fi_open_ops(&fabric->ep->fid, FI_TERN_STATS_OPS, 0, &ops, NULL))
		return NULL;
	return ops;
}

bool statistics_of_endpoint(struct fabric *fabric, struct fi_tern_ep_stats *stats)
{
	struct fi_tern_ops_stats *ops = open_ops(fabric);

	return ops && !ops->ep_stats(fabric->ep, stats, sizeof(*stats));
}

bool statistics_of_first_peer(struct fabric *fabric, struct fi_tern_peer_stats *stats)
{
	struct fi_tern_ops_stats *ops = open_ops(fabric);
	uint64_t cursor = 0;

	return ops && !ops->peer_stats(fabric->ep, &cursor, stats, sizeof(*stats));
}
