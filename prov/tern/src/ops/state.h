/* The engine's own state: for the endpoint, for each peer, and for each peer with traffic. */
#pragma once
#include "ops/contexts.h"
#include "ops/engine.h"
#include "ops/match.h"
#include "ops/record.h"
#include "transport/transport.h"
#include "util/spares.h"

/* One currency's account with one peer. */
struct tern_credit {
	uint32_t spendable; /* by us */
	uint32_t promised;  /* to the peer, and not yet spent as far as we have seen */
	uint32_t held;	    /* spent by the peer on what we still keep */
};

struct tern_partner {
	struct tern_peer peer;
	struct tern_credit credit[TERN_CURRENCIES];
	uint32_t next_id : 31;
	uint32_t cancelled : 1; /* an operation, so answers may come that nothing waits for */
	uint32_t index, index_generation; /* its fi_addr_t or UINT32_MAX, as of that generation */
};

/* The table that finds it adds up to 8 bytes. */
_Static_assert(sizeof(struct tern_partner) <= 248, "an idle peer costs at most 256 bytes");

struct tern_session {
	struct tern_flow flow;
	struct tern_list waiting;	     /* our operations, for credit or a fence */
	struct tern_list started;	     /* our operations, given to the transport */
	struct tern_list incoming, services; /* the peer's */
	uint32_t transmit_count;
	uint32_t ungranted_count;
	uint32_t fence_count;		     /* modulo 2^32 */
	uint32_t started_fences;	     /* fences_before of all the started operations */
	struct tern_transfer *last_transfer; /* bulk frames mostly name the same one again */
	uint32_t credit_window[TERN_CURRENCIES];
	bool holder_checked; /* the peer has been asked whether it is alive to use its credit */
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
	uint64_t credit_used[TERN_CURRENCIES], credit_limit[TERN_CURRENCIES];
	uint64_t next_reclaim_ns;
	struct tern_list roomless; /* small messages that the pool could not take, oldest first */
	uint64_t unexpected_msgs, unexpected_bytes, unexpected_peak_bytes;
	uint64_t read_copy_bytes;

	struct tern_pool incomings, services;
	uint64_t seed;
	struct tern_hash transfers;
	struct tern_hash claimed;	 /* messages, by the context that claimed them */
	struct tern_matcher matchers[2]; /* untagged, tagged */
	struct tern_spares spares;	 /* of unexpected messages */
	struct tern_contexts posted_contexts, transmit_contexts;
};

static inline struct tern_partner *tern_partner_of(struct tern_peer *peer)
{
	return tern_container_of(peer, struct tern_partner, peer);
}

static inline struct tern_session *tern_session_of(struct tern_flow *flow)
{
	return tern_container_of(flow, struct tern_session, flow);
}

static inline struct tern_partner *tern_session_partner(const struct tern_session *session)
{
	return tern_partner_of(session->flow.peer);
}

static inline struct tern_engine *tern_session_engine(const struct tern_session *session)
{
	return tern_container_of(session->flow.transport, struct tern_engine, transport);
}

/* One thing less waits on the peer. */
static inline void tern_session_end_wait(struct tern_session *session)
{
	TERN_ASSERT(session->flow.waits > session->transmit_count);
	session->flow.waits--;
}
