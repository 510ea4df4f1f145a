#include "api/stats_record.h"

#include <stdio.h>

#include "util/clock.h"
#include "util/parse.h"

/* Copying this many peers keeps the application from the lock for some tens of microseconds. */
#define PEERS_PER_TURN 32

static uint64_t wall_clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / TERN_MS;
}

static int launcher_rank(void)
{
	/* Slurm's is last: under mpirun, it numbers the launcher's daemons. */
	static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
					     "SLURM_PROCID" };
	uint64_t rank;

	for (size_t i = 0; i < TERN_COUNT_OF(names); i++) {
		const char *text = getenv(names[i]);

		if (text && tern_parse_uint(text, INT_MAX, &rank))
			return (int)rank;
	}
	return -1;
}

void tern_stats_origin_init(struct tern_stats_origin *origin)
{
	*origin = (struct tern_stats_origin){
		.rank = launcher_rank(),
		.start_ms = wall_clock_ms(),
		.start_ns = tern_clock_ns(),
	};
}

void tern_stats_record_update(struct tern_stats_record *record, const struct tern_ep *ep)
{
	tern_stats_of_ep(ep, &record->totals);
	record->time_ms = wall_clock_ms();
	record->uptime_ns = tern_clock_ns() - ep->origin.start_ns;
}

/* Peers that come meanwhile are left out once the room is used up. */
static bool take_peers(struct tern_stats_record *record, const struct tern_ep *ep,
		       uint64_t patience_ns)
{
	struct tern_lock *lock = &ep->domain->lock;
	size_t room = record->totals.peers;
	uint32_t cursor = 0;
	bool more = room;

	if (room && !(record->peers = calloc(room, sizeof(*record->peers))))
		return false;
	while (more) {
		tern_lock_yield_to_waiters(lock);
		if (!tern_lock_take_within(lock, patience_ns))
			return false;
		for (int i = 0; i < PEERS_PER_TURN && more; i++)
			more = tern_stats_of_peer(ep, &cursor,
						  &record->peers[record->peer_count]) &&
			       ++record->peer_count < room;
		tern_lock_release(lock);
	}
	return true;
}

bool tern_stats_record_take(struct tern_stats_record *record, const struct tern_ep *ep,
			    uint64_t patience_ns)
{
	struct tern_domain *domain = ep->domain;

	if (!tern_lock_take_within(&domain->lock, patience_ns))
		return false;
	tern_stats_record_update(record, ep);
	tern_lock_release(&domain->lock);
	if (!take_peers(record, ep, patience_ns)) {
		tern_stats_record_free(record);
		return false;
	}
	gethostname(record->host, sizeof(record->host));
	snprintf(record->interface, sizeof(record->interface), "%s", domain->device.domain_name);
	record->rank = ep->origin.rank;
	record->start_ms = ep->origin.start_ms;
	return true;
}

void tern_stats_record_free(struct tern_stats_record *record)
{
	free(record->peers);
	*record = (struct tern_stats_record){ 0 };
}
