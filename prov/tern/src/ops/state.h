/* The engine's own state: for the endpoint, for each peer, and for each peer with traffic. */
#pragma once
#include "ops/contexts.h"
#include "ops/engine.h"
#include "ops/match.h"
#include "ops/record.h"
#include "transport/transport.h"
#include "util/block_cache.h"

/* One currency's account with one peer. */
struct tern_credit {
	uint32_t spendable; /* by us */
	uint32_t promised;  /* to the peer, and not yet spent as far as we have seen */
	uint32_t held;	    /* spent by the peer on what we still keep */
};

struct tern_partner {
	struct tern_peer peer;
	struct tern_credit credit[TERN_CREDIT_KINDS];
	uint32_t next_id : 31;
	uint32_t cancelled : 1; /* an operation, so answers may come that nothing waits for */
	uint32_t index, index_generation; /* its fi_addr_t or UINT32_MAX, as of that generation */
};

/* The table that finds it adds up to 8 bytes. */
_Static_assert(sizeof(struct tern_partner) <= 248, "an idle peer costs at most 256 bytes");

struct tern_active_peer {
	struct tern_flow flow;
	struct tern_list waiting;	      /* our operations, for credit or a fence */
	struct tern_list started;	      /* our operations, given to the transport */
	struct tern_list rx_msgs, target_ops; /* the peer's */
	uint32_t tx_op_count;
	uint32_t ungranted_count;
	uint32_t fence_count;		/* modulo 2^32 */
	uint32_t started_fences;	/* fences_before of all the started operations */
	struct tern_rx_sink *last_sink; /* bulk frames mostly name the same one again */
	uint32_t credit_window[TERN_CREDIT_KINDS];
	bool liveness_checked; /* the peer has been asked whether it is alive to use its credit */
	struct tern_out credit_out;
	uint8_t credit_head[TERN_CREDIT_SIZE];
};

struct tern_engine {
	struct tern_transport transport;
	struct tern_engine_config config;
	bool closing;

	/* The last address looked up; holds a reference. */
	struct tern_partner *recent;
	fi_addr_t recent_index;
	uint32_t recent_generation;

	/* Credit beyond the peers' minimums. */
	uint64_t credit_used[TERN_CREDIT_KINDS], credit_limit[TERN_CREDIT_KINDS];
	uint64_t next_reclaim_ns;
	struct tern_list unbuffered; /* small messages that the pool could not take, oldest first */
	uint64_t unexpected_msgs, unexpected_bytes, unexpected_peak_bytes;
	uint64_t read_copy_bytes;

	struct tern_pool rx_msgs, target_ops;
	uint64_t seed;
	struct tern_hash sinks;
	struct tern_hash claimed;	     /* messages, by the context that claimed them */
	struct tern_matcher matchers[2];     /* untagged, tagged */
	struct tern_block_cache block_cache; /* of unexpected messages */
	struct tern_contexts receive_contexts, tx_op_contexts;
};

static inline struct tern_partner *tern_partner_of(struct tern_peer *peer)
{
	return tern_container_of(peer, struct tern_partner, peer);
}

static inline struct tern_active_peer *tern_active_peer_of(struct tern_flow *flow)
{
	return tern_container_of(flow, struct tern_active_peer, flow);
}

static inline struct tern_partner *tern_active_peer_partner(const struct tern_active_peer *active)
{
	return tern_partner_of(active->flow.peer);
}

static inline struct tern_engine *tern_active_peer_engine(const struct tern_active_peer *active)
{
	return tern_container_of(active->flow.transport, struct tern_engine, transport);
}

/* One thing less waits on the peer. */
static inline void tern_active_peer_end_wait(struct tern_active_peer *active)
{
	TERN_ASSERT(active->flow.waits > active->tx_op_count);
	active->flow.waits--;
}
