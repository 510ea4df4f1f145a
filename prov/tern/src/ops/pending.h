/* What the unfinished operations wait for. It is worked out on request, and costs traffic nothing.
 */
#pragma once
#include "ops/engine.h"

/* The most that one call examines of each list, since its caller holds up the traffic. */
#define TERN_PENDING_EXAMINED_MAX 4096

enum tern_waits_for {
	TERN_WAITS_CONNECTION,
	TERN_WAITS_CREDIT,
	TERN_WAITS_FENCE,
	TERN_WAITS_WINDOW, /* some of it is queued, and unsent */
	TERN_WAITS_ACK,
	TERN_WAITS_MATCH,
	TERN_WAITS_REPLY,
	TERN_WAITS_PAYLOAD, /* a receive that has been matched */
	TERN_WAITS_MESSAGE, /* one that has not */
	TERN_WAITS_COUNT,
};

struct tern_pending_op {
	uint64_t flags; /* those of its completion */
	uint64_t len, tag;
	struct tern_addr peer;
	bool any_peer;
	enum tern_waits_for waits_for;
};

/* All zeroes gets only the counts. Calls add to both the counts and the list. */
struct tern_pending {
	uint64_t counts[TERN_WAITS_COUNT];
	struct tern_pending_op *ops;
	size_t op_count, op_room;
};

/*
 * The transmits and matched receives of the peer in this slot of the channel set. Lists the oldest
 * of each, up to list_max. Transmits that it does not examine count as the last one before them.
 */
void tern_pending_of_peer(const struct tern_engine *engine, uint32_t slot, size_t list_max,
			  struct tern_pending *pending);

/* The posted receives, the oldest first of each kind. */
void tern_pending_posted(const struct tern_engine *engine, struct tern_pending *pending);
