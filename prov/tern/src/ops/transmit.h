/* The life of an operation that we initiate, from the queue to its one completion. */
#pragma once
#include "ops/transfer.h"

/* A longer message waits for a grant whatever our credit. */
#define TERN_EAGER_MAX TERN_SHORT_PAYLOAD

struct tern_transmit {
	struct tern_completion completion; /* len is that of the payload or result */
	struct tern_list link;		   /* on the session's waiting or started list */
	struct tern_session *session;
	struct tern_counter *counter;
	uint8_t *long_head;		     /* from malloc, where head is too small */
	struct tern_context_node by_context; /* listed unless the context is NULL */
	uint32_t fences_before; /* the session's fence_count, with its own fence counted */
	bool wants_entry;
	bool reported; /* it was cancelled, and stays only until the transport lets go of it */
	bool started;
	bool fetches;	    /* iov is where the result goes */
	bool awaits_answer; /* a grant or a verdict */
	bool verdict_in;    /* a good one, though the result may still be arriving */
	struct tern_out out;
	uint8_t head[TERN_RECORD_FIELDS_MAX + TERN_INJECT_SIZE];
	struct tern_transfer transfer;
	struct iovec iov[TERN_IOV_LIMIT];
};

/* Takes over an operation whose out has its type, head, id and vector. */
void tern_transmit_submit(struct tern_session *session, struct tern_transmit *transmit,
			  bool fenced);

/* Starts the operations that no longer wait for credit or a fence. */
void tern_transmit_start_waiting(struct tern_session *session);

void tern_transmit_on_settled(struct tern_session *session, struct tern_out *out);
enum tern_verdict tern_transmit_on_grant(struct tern_session *session,
					 const struct tern_record *record);
enum tern_verdict tern_transmit_on_reply(struct tern_session *session,
					 const struct tern_record *record);

/* Fails the operations that the peer may have seen, and starts the others afresh. */
void tern_transmit_on_lost(struct tern_session *session, const struct tern_cause *cause,
			   uint64_t unseen_after_ns);

/* As tern_engine_cancel. */
int tern_transmit_cancel(struct tern_engine *engine, void *context);

/*
 * For closing: lets go of every user buffer. Operations held in a private copy go on, unless they
 * are behind a fence that can no longer be met.
 */
void tern_transmit_withdraw_all(struct tern_session *session);
