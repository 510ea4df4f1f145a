/*
 * Flow control: bounds the memory that peers can make us use. Each operation costs its sender one
 * envelope credit, and each byte of eager payload (sent without a grant) one byte credit.
 *
 * Every peer has a fixed minimum of both. More comes from the endpoint's pool as the peer uses it
 * up, and the peer returns that surplus when it goes idle. A peer that has crashed returns nothing,
 * so when the pool runs low we check that idle peers with a surplus are still alive.
 */
#pragma once
#include "ops/state.h"

/* Part of the wire protocol: the credit that each side has on a new connection. */
#define TERN_MIN_ENVELOPES 128
#define TERN_MIN_CREDIT_BYTES (16 << 10)

void tern_credit_init(struct tern_engine *engine);

/* Sets both directions back to the minimum. engine is NULL for a peer that was just created. */
void tern_credit_reset(struct tern_engine *engine, struct tern_peer *peer);
void tern_credit_init_active(struct tern_active_peer *active);

/* Whether the peer has the credit for an operation with this many eager bytes. */
static inline bool tern_credit_covers(const struct tern_peer *peer, uint32_t bytes)
{
	return peer->credit[TERN_ENVELOPES].promised && peer->credit[TERN_BYTES].promised >= bytes;
}

/*
 * Charges the peer for an operation that has arrived, and may grant more. If the operation is
 * stored, call tern_credit_hold first, or the memory that it uses would be granted a second time.
 */
void tern_credit_spend(struct tern_active_peer *active, uint32_t bytes);

/* Start and stop counting one stored operation, and its bytes, against the peer. */
void tern_credit_hold(struct tern_engine *engine, struct tern_peer *peer, uint32_t bytes);
void tern_credit_release(struct tern_engine *engine, struct tern_peer *peer, uint32_t bytes);

/* Adds bytes to an operation that is already held. */
void tern_credit_hold_more(struct tern_engine *engine, struct tern_peer *peer, uint32_t bytes);

/* Whether the pool has this many bytes left. */
bool tern_credit_pool_has(const struct tern_engine *engine, uint64_t bytes);

/* The peer had too little credit to send this many bytes eagerly: makes its next grant larger. */
void tern_credit_note_shortage(struct tern_active_peer *active, uint32_t bytes);

/* Sends the peer more credit, if it is running low and the pool allows. */
void tern_credit_top_up(struct tern_active_peer *active);

/* Queues an empty CREDIT record, to open a connection. It settles once the peer has acked it. */
void tern_credit_send_empty(struct tern_active_peer *active);

/*
 * Call when a peer goes idle. Returns our surplus credit to it and, if it keeps a surplus of ours
 * while the pool is low, checks that it is alive.
 */
void tern_credit_on_idle(struct tern_active_peer *active);

/* Call when the pool is low: checks that idle peers with a surplus are alive. Rate-limited. */
void tern_credit_reclaim(struct tern_engine *engine);

/* In test builds, checks the pool's totals against the peers' accounts. */
void tern_credit_assert_balanced(const struct tern_engine *engine);

/* A CREDIT or RETURN record. */
enum tern_verdict tern_credit_on_record(struct tern_active_peer *active,
					const struct tern_record *record);
