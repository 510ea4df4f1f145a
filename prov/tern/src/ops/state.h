/* The engine's private state: per endpoint, per peer, and per active peer (one with traffic). */
#pragma once
#include "ops/contexts.h"
#include "ops/engine.h"
#include "ops/match.h"
#include "ops/peer_index.h"
#include "ops/record.h"
#include "util/block_cache.h"

/* Flow-control credit of one kind, in both directions, with one peer. */
struct tern_credit {
	uint32_t spendable; /* granted by the peer, and not yet used by us */
	uint32_t promised;  /* granted to the peer, and not yet seen to be used */
	uint32_t held;	    /* used by the peer for messages and operations that we still store */
};

/* It lies in the room after its tern_channel. */
struct tern_peer {
	_Alignas(8) struct tern_credit credit[TERN_CREDIT_KINDS];
	uint32_t next_id : 31;
	uint32_t cancelled : 1; /* we cancelled an operation, so stray answers are legal */
	/* Its fi_addr_t or UINT32_MAX, cached for that generation of the address vector. */
	uint32_t index, index_generation;
	uint32_t listed_at; /* its one entry in the engine's peer_index, or UINT32_MAX */
};

/* It lies in the room after its tern_active_channel. */
struct tern_active_peer {
	struct tern_engine *engine;
	struct tern_peer *peer;
	/*
	 * Who the peer is to the application: a peer of the engine's inbox, and for a context, its
	 * scalable endpoint's first. NULL until its first operation arrives.
	 */
	struct tern_peer *origin;
	struct tern_list waiting;	      /* tx_ops that wait for credit or a fence */
	struct tern_list started;	      /* tx_ops that have been queued for sending */
	struct tern_list rx_msgs, target_ops; /* started by the peer */
	uint32_t tx_op_count;
	uint32_t ungranted_count;
	uint32_t fence_count;		/* fences posted so far, modulo 2^32 */
	uint32_t started_fences;	/* the fences_before that all started tx_ops share */
	struct tern_rx_sink *last_sink; /* caches the last lookup by id */
	uint32_t credit_window[TERN_CREDIT_KINDS];
	bool receives_posted;  /* the peer's last grant had TERN_REC_POSTED */
	bool liveness_checked; /* we have checked that this holder of credit is alive */
	struct tern_tx_item credit_item;
	uint8_t credit_head[TERN_CREDIT_SIZE];
};

struct tern_engine {
	struct tern_engine_config config;
	struct tern_engine *inbox; /* that of config, or else itself */
	uint16_t tx_closings;	   /* of its transmit side, modulo 2^16 */
	bool closing;
	bool idle;	 /* no peer is active */
	bool took_parts; /* a multi-receive buffer of its inbox may refer to it */

	/* The peer that was looked up last. This holds a reference to it. */
	struct tern_peer *recent;
	fi_addr_t recent_index;
	uint32_t recent_generation;
	uint8_t recent_context; /* the one that recent_index names */
	struct tern_peer_index peer_index;

	/* The credit pool: what all peers together hold above their minimums, and its limit. */
	uint64_t credit_used[TERN_CREDIT_KINDS], credit_limit[TERN_CREDIT_KINDS];
	uint64_t next_reclaim_ns, memory_short_until_ns;
	struct tern_list unbuffered; /* rx_msgs that wait for buffer space, oldest first */
	uint64_t unexpected_msgs, unexpected_bytes, unexpected_peak_bytes;
	uint64_t read_copy_bytes;

	struct tern_pool rx_msgs, target_ops;
	struct tern_hash sinks;
	struct tern_hash claimed; /* unexpected messages, by their FI_CLAIM context */
	struct tern_matcher matchers[TERN_SPACES];
	struct tern_block_cache block_cache; /* for unexpected messages */
	struct tern_contexts receive_contexts, tx_op_contexts;

	struct tern_list triggers;     /* triggered operations that have not started */
	struct tern_list due_triggers; /* those, and deferred work, that are ready to start */
	struct tern_task start_triggers;
	struct tern_contexts trigger_contexts;
	struct tern_groups *groups; /* NULL until it joins one */
};

static inline void tern_engine_note_work(struct tern_engine *engine)
{
	if (engine->config.on_work)
		engine->config.on_work(engine->config.context);
}

static inline struct tern_peer *tern_peer_of(struct tern_channel *channel)
{
	return (struct tern_peer *)(channel + 1);
}

static inline struct tern_channel *tern_peer_channel(struct tern_peer *peer)
{
	return (struct tern_channel *)peer - 1;
}

static inline struct tern_active_peer *tern_active_peer_of(struct tern_active_channel *channel)
{
	return (struct tern_active_peer *)(channel + 1);
}

static inline struct tern_active_channel *tern_active_peer_channel(struct tern_active_peer *active)
{
	return (struct tern_active_channel *)active - 1;
}
