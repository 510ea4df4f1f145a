/* A record: one endpoint's statistics at one moment, copied out of the engine. */
#pragma once
#include "api/stats.h"

struct tern_stats_operation {
	char address[FI_TERN_ADDRESS_MAX]; /* empty for a receive from any peer */
	char kind[16], waits_for[16];
	uint64_t bytes, tag;
};

/* All zeroes is an empty record. */
struct tern_stats_record {
	struct fi_tern_ep_stats totals;
	char host[HOST_NAME_MAX + 1];
	char interface[TERN_DEVICE_NAME_MAX];
	int rank;		    /* -1 if no launcher gave one */
	uint64_t start_ms, time_ms; /* since 1970 */
	uint64_t uptime_ns;
	uint64_t final; /* 1 once the endpoint has closed */
	uint64_t closed_peers_omitted;
	struct fi_tern_peer_stats *peers, *closed_peers;
	struct tern_stats_operation *operations; /* the oldest of those that are unfinished */
	size_t peer_count, closed_peer_count, operation_count;
};

/* Notes when the endpoint was enabled, and by which rank. */
void tern_stats_origin_init(struct tern_stats_origin *origin);

/*
 * Fills an empty record, and is called without the lock. It holds the lock for a few peers at a
 * time, so traffic goes on meanwhile. False, with the record still empty, if the lock stayed taken
 * for patience_ns or there is no memory.
 */
bool tern_stats_record_take(struct tern_stats_record *record, const struct tern_ep *ep,
			    uint64_t patience_ns);

/* Brings all but the lists up to date. Needs the lock. */
void tern_stats_record_update(struct tern_stats_record *record, const struct tern_ep *ep);

void tern_stats_record_free(struct tern_stats_record *record);
