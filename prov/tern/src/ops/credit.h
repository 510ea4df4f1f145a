/*
 * Bounds what peers can make us keep. Every operation costs its sender an envelope, and payload
 * sent without a grant costs bytes. Each peer has a minimum of both; the rest comes from the
 * endpoint's pool, follows demand, and goes back when the sender rests. A peer that vanishes
 * gives nothing back, so once the pool runs short, silent holders must prove that they are alive.
 */
#pragma once
#include "ops/state.h"

/* Part of the wire protocol: what each side may spend on a new connection. */
#define TERN_MIN_ENVELOPES 128
#define TERN_MIN_CREDIT_BYTES (16 << 10)

void tern_credit_init(struct tern_engine *engine);

/* For a new connection. engine is NULL for a new peer, which has nothing of the pool yet. */
void tern_credit_reset(struct tern_engine *engine, struct tern_partner *partner);
void tern_credit_init_active(struct tern_active_peer *active);

/* Whether the peer had the credit for an operation with so many eager bytes. */
static inline bool tern_credit_covers(const struct tern_partner *partner, uint32_t bytes)
{
	return partner->credit[TERN_ENVELOPES].promised &&
	       partner->credit[TERN_BYTES].promised >= bytes;
}

/* A covered operation has arrived. Hold what we keep of it first, or that is granted again. */
void tern_credit_spend(struct tern_active_peer *active, uint32_t bytes);

/* We keep an envelope and so many bytes of the peer's, or no longer do. */
void tern_credit_hold(struct tern_engine *engine, struct tern_partner *partner, uint32_t bytes);
void tern_credit_release(struct tern_engine *engine, struct tern_partner *partner, uint32_t bytes);

/* We keep so many more bytes under an envelope that we hold. */
void tern_credit_hold_more(struct tern_engine *engine, struct tern_partner *partner,
			   uint32_t bytes);

/* Whether the pool can spare so many bytes that nobody was promised. */
bool tern_credit_pool_has(const struct tern_engine *engine, uint64_t bytes);

/* The peer lacked the credit to send so many bytes eagerly. */
void tern_credit_note_shortage(struct tern_active_peer *active, uint32_t bytes);

/* Grants what the peer is due, if anything. */
void tern_credit_top_up(struct tern_active_peer *active);

/* Sends an empty CREDIT record, which settles once there is a connection. */
void tern_credit_send_empty(struct tern_active_peer *active);

/* Gives back what we have beyond the minimum, and checks on a peer that has not done so. */
void tern_credit_on_idle(struct tern_active_peer *active);

/* The pool lacks what somebody wants: checks on its silent holders, unless that was just done. */
void tern_credit_reclaim(struct tern_engine *engine);

/* In test builds, checks the pool's totals against the peers' accounts. */
void tern_credit_assert_balanced(const struct tern_engine *engine);

/* A CREDIT or RETURN record. */
enum tern_verdict tern_credit_on_record(struct tern_active_peer *active,
					const struct tern_record *record);
