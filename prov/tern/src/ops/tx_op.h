/* A tx op is a send, RMA or atomic that we initiate, from its posting to its one completion. */
#pragma once
#include "ops/rx_sink.h"

/* A longer message waits for a grant whatever our credit. */
#define TERN_EAGER_MAX TERN_SHORT_PAYLOAD

struct tern_tx_op {
	struct tern_completion completion; /* len is that of the payload or result */
	struct tern_list link;		   /* on the active peer's waiting or started list */
	struct tern_active_peer *active;
	struct tern_counter *counter;
	struct tern_observer *observer;
	uint8_t *long_head;		     /* from malloc if head is too small; else NULL */
	struct tern_context_node by_context; /* registered unless the context is NULL */
	uint32_t fences_before; /* the peer's fence_count at posting, its own fence included */
	uint16_t
		tx_closings; /* the engine's at posting: tells one transmit context from the next */
	bool wants_entry;
	bool completed_early; /* cancelled: kept only until its tx item has settled */
	bool started;
	uint8_t rx_context;  /* the context of the peer that its address named, or 0 */
	bool expendable;     /* a collective's: closing need not deliver it */
	bool fetches;	     /* iov is where the result goes */
	bool awaits_answer;  /* a GRANT or a REPLY */
	bool reply_received; /* with a good status; the result may still be arriving */
	struct tern_tx_item item;
	uint8_t head[TERN_RECORD_FIELDS_MAX + TERN_INJECT_SIZE];
	struct tern_rx_sink sink;
	struct iovec iov[TERN_IOV_LIMIT];
};

/*
 * Takes over an operation whose tx item has its type, head, id and iov. If it can start at once,
 * returns the item, which the caller must pass to tern_channel_post. Otherwise returns NULL.
 */
struct tern_tx_item *tern_tx_op_submit(struct tern_active_peer *active, struct tern_tx_op *tx_op,
				       bool fenced);

/* The same for a collective's message, which it queues itself once it knows the peer's features. */
void tern_tx_op_submit_collective(struct tern_active_peer *active, struct tern_tx_op *tx_op);

/* Starts the operations that no longer wait for credit or a fence. */
void tern_tx_op_start_waiting(struct tern_active_peer *active);

void tern_tx_op_on_settled(struct tern_active_peer *active, struct tern_tx_item *item);
enum tern_verdict tern_tx_op_on_grant(struct tern_active_peer *active,
				      const struct tern_record *record);
enum tern_verdict tern_tx_op_on_reply(struct tern_active_peer *active,
				      const struct tern_record *record);

/*
 * The connection is lost: fails the operations that the peer may have seen, and restarts the rest.
 */
void tern_tx_op_on_lost(struct tern_active_peer *active, const struct tern_cause *cause,
			uint64_t unseen_after_ns);

/*
 * request.c: queues a message of the collective space, with the request's tag and data. It needs an
 * observer, and sets *made before that can be called. Upcalls may use it. False without memory.
 */
bool tern_request_collective(struct tern_active_peer *active, const struct tern_request *request,
			     bool expendable, struct tern_tx_op **made);

/* Cancels such a message. This cannot fail. */
void tern_tx_op_abandon(struct tern_tx_op *tx_op);

/*
 * For closing a context, whose operations all have an observer: cancels those that refer to
 * a user buffer, and so whatever is fenced behind them.
 */
void tern_tx_op_abandon_user_buffers(struct tern_active_peer *active);

/* As tern_engine_cancel. */
int tern_tx_op_cancel(struct tern_engine *engine, void *context);

/*
 * For closing: withdraws every operation that refers to a user buffer. Those with a private copy of
 * their payload are still sent, unless they are fenced behind one that was withdrawn.
 */
void tern_tx_op_withdraw_all(struct tern_active_peer *active);
