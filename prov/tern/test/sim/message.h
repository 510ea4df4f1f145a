/*
 * Sends. No two messages to a host share their tag, length and CQ data, so the entry of a receive
 * says which one it got, whatever its buffer holds.
 */
#pragma once
#include "sim/ledger.h"

struct sim_message {
	struct sim_op op;
	struct sim_message *earlier, *later; /* to the same host */
	struct sim_message *same_hash;	     /* see sim_message_identify */

	struct sim_receive *taker;
	struct sim_message *same_buffer; /* the one that the taker took before */
	size_t offset;			 /* in the taker's buffer */
	uint32_t taken_before;		 /* the id of the first operation posted afterwards */
};

void sim_messages_open(void);

/* Untagged unless flags has FI_TAGGED. NULL if the engine refused for now. */
struct sim_message *sim_send(struct sim_process *process, struct sim_post post);

/* The message to host that an entry of len bytes describes, or NULL. */
struct sim_message *sim_message_identify(const struct sim_host *host,
					 const struct tern_completion *entry, uint64_t len);

/* The newest message to host, or NULL. */
struct sim_message *sim_messages_to(const struct sim_host *host);

/* Whether the sender has learnt that the peer holds the message. */
bool sim_message_confirmed(const struct sim_message *message);

/* Whether it would be a bug if nobody could receive the message. */
bool sim_message_owed(const struct sim_message *message);
