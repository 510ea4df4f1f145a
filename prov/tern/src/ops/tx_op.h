/* The life of an operation that we initiate, from the queue to its one completion. */
#pragma once
#include "ops/rx_sink.h"

/* A longer message waits for a grant whatever our credit. */
#define TERN_EAGER_MAX TERN_SHORT_PAYLOAD

struct tern_tx_op {
	struct tern_completion completion; /* len is that of the payload or result */
	struct tern_list link;		   /* on the session's waiting or started list */
	struct tern_active_peer *active;
	struct tern_counter *counter;
	uint8_t *long_head;		     /* from malloc, where head is too small */
	struct tern_context_node by_context; /* listed unless the context is NULL */
	uint32_t fences_before; /* the session's fence_count, with its own fence counted */
	bool wants_entry;
	bool completed_early; /* it was cancelled, and stays only until the transport lets go of it
			       */
	bool started;
	bool fetches;	     /* iov is where the result goes */
	bool awaits_answer;  /* a grant or a verdict */
	bool reply_received; /* a good one, though the result may still be arriving */
	struct tern_out out;
	uint8_t head[TERN_RECORD_FIELDS_MAX + TERN_INJECT_SIZE];
	struct tern_rx_sink sink;
	struct iovec iov[TERN_IOV_LIMIT];
};

/* Takes over an operation whose out has its type, head, id and vector. */
void tern_tx_op_submit(struct tern_active_peer *active, struct tern_tx_op *tx_op, bool fenced);

/* Starts the operations that no longer wait for credit or a fence. */
void tern_tx_op_start_waiting(struct tern_active_peer *active);

void tern_tx_op_on_settled(struct tern_active_peer *active, struct tern_out *out);
enum tern_verdict tern_tx_op_on_grant(struct tern_active_peer *active,
				      const struct tern_record *record);
enum tern_verdict tern_tx_op_on_reply(struct tern_active_peer *active,
				      const struct tern_record *record);

/* Fails the operations that the peer may have seen, and starts the others afresh. */
void tern_tx_op_on_lost(struct tern_active_peer *active, const struct tern_cause *cause,
			uint64_t unseen_after_ns);

/* As tern_engine_cancel. */
int tern_tx_op_cancel(struct tern_engine *engine, void *context);

/*
 * For closing: lets go of every user buffer. Operations held in a private copy go on, unless they
 * are behind a fence that can no longer be met.
 */
void tern_tx_op_withdraw_all(struct tern_active_peer *active);
