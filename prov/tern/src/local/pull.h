/*
 * The single copy: a reader takes payload straight from the writer's memory. A process's memory is
 * only ever written by itself.
 */
#pragma once
#include "local/state.h"

/* Consecutive frames of kind TERN_RING_PULL. */
struct tern_pull_batch {
	struct tern_pull {
		struct tern_bulk bulk;
		uint64_t address; /* in the writer's memory */
		uint32_t index;	  /* of the frame */
		uint32_t len;	  /* less than the bulk's if the receive is too short */
	} frames[TERN_PULL_BATCH];
	struct iovec pieces[TERN_PULL_BATCH + TERN_LOCATE_MAX]; /* where all of it goes */
	uint32_t count, piece_count;
};

/* Finds out whether the kernel lets us read the peer's memory, and tells the peer. */
void tern_pull_probe(struct tern_pair *pair);

/*
 * Copies, and returns for how many of the frames that is over. It marks those that were withdrawn,
 * whose destination may hold anything. 0 if the writer must send the first another way.
 */
uint32_t tern_pull(struct tern_pair *pair, struct tern_pull_batch *batch);

/* The writer takes back the memory that the frame in this line names. */
void tern_pull_withdraw(struct tern_pair *pair, uint32_t index);
