/*
 * FI_TERN_STATS: the statistics that an endpoint writes at close. If it is off, these do nothing.
 */
#pragma once
#include "api/stats.h"

/* All zeroes is an empty dump. */
struct tern_stats_dump {
	struct fi_tern_ep_stats totals;
	struct fi_tern_peer_stats *peers;
	size_t peer_count;
};

/* Both need the lock. Take the peers before draining, which forgets them, and the totals after. */
void tern_stats_dump_take_peers(struct tern_stats_dump *dump, const struct tern_ep *ep);
void tern_stats_dump_take_totals(struct tern_stats_dump *dump, const struct tern_ep *ep);

/*
 * Appends the dump in one write, so that processes can share a file, and frees it. Logs failures.
 */
void tern_stats_dump_write(struct tern_stats_dump *dump, const struct tern_settings *settings);
