/*
 * What group.c, which runs collectives, shares with membership.c, which knows who is still there.
 * docs/protocol.md has the messages and the argument that no failure leaves a member waiting.
 */
#pragma once
#include "ops/group.h"
#include "ops/state.h"

/* The low bits of a collective message's data field. The high half is the group's generation. */
enum tern_group_message {
	TERN_GROUP_JOIN,
	TERN_GROUP_DATA, /* the bits above are a digest of the call */
	TERN_GROUP_WATCH_JOINING,
	TERN_GROUP_WATCH,
	TERN_GROUP_LEFT,
};
#define TERN_GROUP_MESSAGE_MASK 7

/* A member that we exchange messages with. */
struct tern_neighbour {
	struct tern_hash_node node;
	struct tern_list link;
	struct tern_group *group;
	struct tern_peer *peer; /* held */
	struct tern_observer watch_observer;
	struct tern_tx_op *watch; /* while it is under way */
	uint8_t watching;	  /* the last watch sent on this connection, or 0 */
	bool met;		  /* a watch has arrived on this connection, either way */
	bool told;		  /* that we have left */
	struct tern_cause gone;	  /* why it has left; TERN_CAUSE_NONE until it has */
};

/* A receive, or a send that borrows its buffer. */
struct tern_transfer {
	struct tern_observer observer;
	struct tern_neighbour *neighbour;
	struct tern_receive *receive; /* one of these is set until it ends */
	struct tern_tx_op *send;
	struct tern_active_peer *expecting; /* the peer, while we expect an answer of it */
	uint64_t len, data;
	bool withdrawn; /* the receive has ended, yet the transfer waits for the sender's reason */
};

struct tern_member {
	fi_addr_t index;
	struct tern_addr name; /* what the index held at the join */
};

struct tern_group {
	struct tern_engine *engine;
	struct tern_group_config config;
	struct tern_hash_node node;
	struct tern_list link;
	uint64_t tag; /* its identity plus its generation */
	uint32_t generation;
	struct tern_list neighbours;
	uint32_t neighbour_count;

	struct tern_task task;
	struct tern_list collectives; /* the first is running */
	uint64_t number;	      /* of the first unfinished collective; the join is 0 */
	uint64_t fails_from;	      /* a number, or UINT64_MAX */
	int err;		      /* why, with cause */
	struct tern_cause cause;
	bool left, closed, join_reported;

	struct tern_observer copied_sends; /* of all the sends that need no waiting for */
	uint32_t copied_send_count;
	uint32_t transfer_count, unfinished_transfers;
	struct tern_transfer transfers[TERN_ROUND_MAX];
	struct tern_member members[];
};

static inline uint64_t tern_group_data(uint32_t generation, uint32_t message)
{
	return (uint64_t)generation << 32 | message;
}

static inline void tern_group_wake(struct tern_group *group)
{
	tern_task_schedule(&group->engine->config.domain->tasks, &group->task);
}

/* group.c. These three may be called in an upcall. cause may be NULL, for one that no peer has. */
void tern_group_fail_from(struct tern_group *group, uint64_t number, int err,
			  const struct tern_cause *cause);
void tern_group_stop_expecting(struct tern_group *group, const struct tern_active_peer *active);
bool tern_group_cancel(struct tern_group *group, const void *context);

/* membership.c. Adding gives the group its generation and tag; 0, -FI_ENOSPC or -FI_ENOMEM. */
int tern_membership_add(struct tern_group *group);
void tern_membership_remove(struct tern_group *group);

/* Finds or adds the neighbour of this rank. 0, -FI_EINVAL or -FI_EAGAIN. */
int tern_neighbour_at(struct tern_group *group, uint32_t rank, struct tern_neighbour **found);

/* Makes sure that we shall hear if the neighbour leaves or dies. NULL without memory. */
struct tern_active_peer *tern_neighbour_watch(struct tern_neighbour *neighbour);

/* Drops the group's messages and tells its neighbours. False if it must be called again. */
bool tern_membership_leave(struct tern_group *group);
