/* Receives, peeks and claims, with a check of every entry and every byte. */
#pragma once
#include "sim/message.h"

struct sim_receive {
	struct sim_op op;
	struct sim_receive *later; /* the next one of the same process */
	struct sim_message *found; /* the last message that it took or saw */
	struct sim_receive *claim; /* of a receive with FI_CLAIM: the peek that claimed */
	bool redeemed;
};

/* Untagged unless flags has FI_TAGGED. Both return NULL if the engine refused for now. */
struct sim_receive *sim_recv(struct sim_process *process, struct sim_post post);

/* Receives, or with FI_DISCARD drops, what a peek has claimed. */
struct sim_receive *sim_redeem(struct sim_receive *claim, struct sim_post post);

/* Whether this is a peek that holds a message for sim_redeem. */
bool sim_receive_has_claim(const struct sim_receive *receive);

void sim_cancel(struct sim_receive *receive);

/* Whether the message's kind, tag and sender suit the receive. */
bool sim_receive_matches(const struct sim_receive *receive, const struct sim_message *message);
