/* FI_TERN_STATS: the statistics that an endpoint writes when it closes. Without it, these do
 * nothing. */
#pragma once
#include "api/stats.h"

/* All zeroes is an empty report. */
struct tern_report {
	struct fi_tern_ep_stats totals;
	struct fi_tern_peer_stats *peers;
	size_t peer_count;
};

/* Both need the lock. Closing forgets the peers, but still adds to the totals. */
void tern_report_peers(struct tern_report *report, const struct tern_ep *ep);
void tern_report_totals(struct tern_report *report, const struct tern_ep *ep);

/* Appends it in one write, so that processes can share a file, and frees it. Failures are logged.
 */
void tern_report_write(struct tern_report *report, const struct tern_settings *settings);
