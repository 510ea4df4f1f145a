/* Arriving messages, from their first frame until their payload is in a receive's buffer. */
#pragma once
#include "ops/receive.h"
#include "ops/rx_sink.h"

/* A message that arrived before a matching receive was posted. */
struct tern_unexpected {
	union {
		struct tern_arrived arrived; /* its source is the origin, which it holds */
		struct tern_hash_node
			claim; /* once claimed, in the inbox's table; the source stays */
	};
	struct tern_engine *engine; /* that it came to */
	struct tern_peer *sender;   /* of that engine; held too */
	struct tern_envelope envelope;
	union {
		struct tern_rx_msg *rx_msg; /* NULL once all its payload is here */
		struct {
			uint32_t kind, detail;
		} cause; /* if broken */
	};
	void *claimant;
	uint8_t *payload; /* inline_payload, or a buffer that was allocated later */
	uint32_t credit_bytes;
	uint8_t space;
	bool claimed;
	bool broken; /* it was claimed, and then its payload failed to arrive */
	uint8_t inline_payload[];
};

_Static_assert(offsetof(struct tern_arrived, source) >= sizeof(struct tern_hash_node),
	       "claiming a message leaves its source");

/* A message whose payload is still arriving, or that has a grant to send. */
struct tern_rx_msg {
	struct tern_rx_sink sink; /* registered until the payload is complete or has failed */
	struct tern_active_peer *active;
	struct tern_list link;
	struct tern_list unbuffered_link; /* on the engine's list while it waits for a buffer */
	struct tern_receive *receive;	  /* the payload goes to this matched receive, or else... */
	struct tern_unexpected *message;  /* ...here; if both are NULL, it is discarded */
	struct iovec unexpected_iov;
	bool needs_grant;
	bool posted; /* its receive was there first, and the sender can be told so */
	struct tern_tx_item grant;
	uint8_t grant_head[TERN_GRANT_SIZE];
};

/* A SHORT or LONG record, which the peer's credit covers. */
enum tern_verdict tern_rx_msg_on_record(struct tern_active_peer *active,
					const struct tern_record *record);
void tern_rx_msg_on_settled(struct tern_tx_item *grant);

/* Gives buffers and grants to the unexpected messages that wait for them, as the pool allows. */
void tern_rx_msg_retry_buffering(struct tern_engine *engine);

/* Ends the peer's incomplete messages, and fails the receives that they had matched. */
void tern_rx_msg_fail_all(struct tern_active_peer *active, const struct tern_cause *cause,
			  bool connection_lost);

/* Discards the rest of the message that is arriving into the receive, and leaves that open. */
void tern_rx_msg_disown(struct tern_active_peer *active, const struct tern_receive *receive);

/* Discards the rest of all the peer's matched messages, and fails their receives. */
void tern_rx_msg_disown_all(struct tern_active_peer *active);

static inline struct tern_unexpected *tern_unexpected_find(struct tern_engine *engine,
							   enum tern_space space,
							   const struct tern_posted *wanted)
{
	struct tern_arrived *arrived = tern_match_find_arrived(&engine->matchers[space], wanted);

	return arrived ? tern_container_of(arrived, struct tern_unexpected, arrived) : NULL;
}

/* Copies the engine's message to a receive, or discards it if that is NULL. Frees the message. */
void tern_unexpected_deliver(struct tern_engine *engine, struct tern_unexpected *message,
			     struct tern_receive *receive);

/* FI_CLAIM: takes the message out of matching, so that only this context finds it again. */
void tern_unexpected_claim(struct tern_engine *engine, struct tern_unexpected *message,
			   void *context);
struct tern_unexpected *tern_unexpected_claimed(struct tern_engine *engine, void *context);

/* For closing, after tern_rx_msg_fail_all on every active peer. */
void tern_unexpected_drop_all(struct tern_engine *engine);
