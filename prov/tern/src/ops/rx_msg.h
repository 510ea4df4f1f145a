/* Messages from peers: from their first frame until their payload is in a receive's buffer. */
#pragma once
#include "ops/receive.h"
#include "ops/rx_sink.h"

/* A message that came before its receive. */
struct tern_unexpected {
	struct tern_arrived arrived;
	struct tern_hash_node claim; /* in the engine's table, once claimed */
	struct tern_envelope envelope;
	union {
		struct tern_rx_msg *rx_msg; /* until all its payload is here; else NULL */
		struct {
			uint32_t kind, detail;
		} cause; /* if broken */
	};
	void *claimant;
	uint8_t *payload; /* room, or a block from malloc if room was found only later */
	uint32_t credit_bytes;
	bool tagged, claimed;
	bool broken; /* claimed, and then its sender was lost */
	uint8_t inline_payload[];
};

/* A message that takes more than one frame. */
struct tern_rx_msg {
	struct tern_rx_sink sink; /* listed until the payload has ended */
	struct tern_active_peer *active;
	struct tern_list link;
	struct tern_list unbuffered_link; /* on the engine's list while it lacks only room */
	struct tern_receive *receive;	  /* where the payload goes, or else... */
	struct tern_unexpected *message;  /* ...where it waits; with neither, it is discarded */
	struct iovec unexpected_iov;
	bool needs_grant;
	struct tern_out grant;
	uint8_t grant_head[TERN_GRANT_SIZE];
};

/* A SHORT or LONG record, which the peer's credit covers. */
enum tern_verdict tern_rx_msg_on_record(struct tern_active_peer *active,
					const struct tern_record *record);
void tern_rx_msg_on_settled(struct tern_out *grant);

/* Grants the unmatched messages that lacked only room, as far as the pool now has some. */
void tern_rx_msg_retry_buffering(struct tern_engine *engine);

/* Fails the receives that the peer has filled in part, and drops what cannot be completed. */
void tern_rx_msg_fail_all(struct tern_active_peer *active, const struct tern_cause *cause,
			  bool connection_lost);

static inline struct tern_unexpected *tern_unexpected_find(struct tern_engine *engine, bool tagged,
							   const struct tern_posted *wanted)
{
	struct tern_arrived *arrived = tern_match_find_arrived(&engine->matchers[tagged], wanted);

	return arrived ? tern_container_of(arrived, struct tern_unexpected, arrived) : NULL;
}

/* Gives the message to a receive, or with NULL discards it, and frees it. */
void tern_unexpected_deliver(struct tern_engine *engine, struct tern_unexpected *message,
			     struct tern_receive *receive);

/* Takes the message out of matching; only this context finds it again. */
void tern_unexpected_claim(struct tern_engine *engine, struct tern_unexpected *message,
			   void *context);
struct tern_unexpected *tern_unexpected_claimed(struct tern_engine *engine, void *context);

/* For closing, after tern_rx_msg_fail_all on every session. */
void tern_unexpected_drop_all(struct tern_engine *engine);
