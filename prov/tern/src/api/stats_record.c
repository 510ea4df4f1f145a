#include "api/stats_record.h"

#include <stdio.h>

#include "util/clock.h"
#include "util/parse.h"

/* The longest that the lock is held at a time while copying peers. */
#define TURN_NS (50 * TERN_US)

/* The operations that a record lists. */
#define LISTED_POSTED 32
#define LISTED_OTHERS 96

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

/* The state of copying, which takes several turns with the lock. */
struct copy {
	struct tern_pending_op ops[LISTED_POSTED + LISTED_OTHERS];
	struct tern_pending pending;
	uint32_t cursor;
	bool has_all_peers;
};

/* Peers that come meanwhile are left out once the room is used up. */
static void copy_some_peers(struct tern_stats_record *record, const struct tern_ep *ep,
			    struct copy *copy)
{
	uint64_t end_ns = tern_clock_ns() + TURN_NS;

	do {
		copy->has_all_peers =
			record->peer_count == record->totals.peers ||
			!tern_stats_of_peer(ep, &copy->cursor, &record->peers[record->peer_count],
					    &copy->pending);
		record->peer_count += !copy->has_all_peers;
	} while (!copy->has_all_peers && tern_clock_ns() < end_ns);
}

/* In one turn, and before the others: a peer that closes meanwhile must not count twice. */
static bool copy_closed_peers(struct tern_stats_record *record, const struct tern_ep *ep)
{
	const struct tern_closed_peers *closed = &ep->closed_peers;

	record->closed_peers = calloc(closed->count + 1, sizeof(*record->closed_peers));
	if (!record->closed_peers)
		return false;
	for (uint32_t i = 0; i < closed->count; i++)
		tern_stats_from_transport(ep, &closed->items[i], &record->closed_peers[i]);
	record->closed_peer_count = closed->count;
	record->closed_peers_omitted = closed->omitted;
	return true;
}

static bool copy_all(struct tern_stats_record *record, const struct tern_ep *ep, struct copy *copy,
		     uint64_t patience_ns)
{
	struct tern_lane *lane;
	bool has_memory;

	copy->pending = (struct tern_pending){ .ops = copy->ops, .op_room = LISTED_POSTED };
	if (!(lane = tern_lane_lock_within(&ep->member, patience_ns)))
		return false;
	tern_stats_record_update(record, ep);
	tern_pending_posted(ep->polled.engine, &copy->pending);
	has_memory = copy_closed_peers(record, ep);
	tern_lock_release(&lane->lock);

	copy->pending.op_room = copy->pending.op_count + LISTED_OTHERS;
	record->peers = calloc(record->totals.peers + 1, sizeof(*record->peers));
	while (has_memory && record->peers && !copy->has_all_peers) {
		if (!(lane = tern_lane_lock_within(&ep->member, patience_ns)))
			return false;
		copy_some_peers(record, ep, copy);
		tern_lock_release(&lane->lock);
		/* The thread that this woke needs a moment to get the lock. */
		if (!copy->has_all_peers && tern_lock_wanted(&lane->lock))
			nanosleep(&(struct timespec){ .tv_nsec = TURN_NS }, NULL);
	}
	return copy->has_all_peers;
}

static const char *kind_of(uint64_t flags)
{
	if (flags & FI_COLLECTIVE)
		return "collective";
	if (flags & FI_ATOMIC)
		return "atomic";
	if (flags & FI_RMA)
		return flags & FI_READ ? "read" : "write";
	if (flags & FI_RECV)
		return flags & FI_TAGGED ? "tagged_receive" : "receive";
	return flags & FI_TAGGED ? "tagged_send" : "send";
}

static bool describe_operations(struct tern_stats_record *record, const struct tern_ep *ep,
				const struct tern_pending *pending)
{
	static const char *const names[TERN_WAITS_COUNT] = {
		[TERN_WAITS_CONNECTION] = "connection",
		[TERN_WAITS_CREDIT] = "credit",
		[TERN_WAITS_FENCE] = "fence",
		[TERN_WAITS_WINDOW] = "window",
		[TERN_WAITS_ACK] = "ack",
		[TERN_WAITS_MATCH] = "match",
		[TERN_WAITS_REPLY] = "reply",
		[TERN_WAITS_PAYLOAD] = "payload",
		[TERN_WAITS_MESSAGE] = "message",
	};

	record->operations = calloc(pending->op_count + 1, sizeof(*record->operations));
	if (!record->operations)
		return false;
	for (size_t i = 0; i < pending->op_count; i++) {
		const struct tern_pending_op *op = &pending->ops[i];
		struct tern_stats_operation *out = &record->operations[record->operation_count++];

		if (!op->any_peer)
			tern_device_format(&ep->domain->device, op->peer.bytes, out->address,
					   sizeof(out->address));
		snprintf(out->kind, sizeof(out->kind), "%s", kind_of(op->flags));
		snprintf(out->waits_for, sizeof(out->waits_for), "%s", names[op->waits_for]);
		out->bytes = op->len;
		out->tag = op->tag;
	}
	return true;
}

bool tern_stats_record_take(struct tern_stats_record *record, const struct tern_ep *ep,
			    uint64_t patience_ns)
{
	const struct tern_domain *domain = ep->domain;
	struct copy copy = { 0 };

	if (!copy_all(record, ep, &copy, patience_ns) ||
	    !describe_operations(record, ep, &copy.pending)) {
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
	free(record->closed_peers);
	free(record->operations);
	*record = (struct tern_stats_record){ 0 };
}
