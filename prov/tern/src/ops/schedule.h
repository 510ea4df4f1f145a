/*
 * The algorithms of the collectives: what one member sends, receives and computes, as a list of
 * steps. Every member's last step depends on a message from every other, so none finishes before
 * all have started. Between two members, the n-th send is meant for the n-th receive.
 */
#pragma once
#include <rdma/fi_domain.h>
#include <sys/uio.h>

#include "util/base.h"

/* The most sends and receives between two waits. */
#define TERN_ROUND_MAX 32

struct tern_collective_args {
	enum fi_collective_op kind;
	const void *buf; /* not for a broadcast, which has only a result */
	void *result;
	uint64_t count; /* of elements; where members have a block each, in one block */
	unsigned int datatype, op;
	uint32_t root; /* a rank */
};

struct tern_step {
	enum tern_step_kind {
		TERN_STEP_SEND,
		TERN_STEP_RECV,
		TERN_STEP_WAIT,	  /* until the buffers of the steps before it are done with */
		TERN_STEP_COPY,	  /* to iov[0] from iov[1] */
		TERN_STEP_REDUCE, /* likewise */
	} kind;
	uint32_t rank;
	struct iovec iov[2];
};

struct tern_schedule {
	struct tern_step *steps;
	size_t count;
	void *scratch;
};

/* The size of an element, or 0 if the collective does not offer this datatype and op. */
size_t tern_collective_unit(enum fi_collective_op kind, unsigned int datatype, unsigned int op);

static inline bool tern_collective_reduces(enum fi_collective_op kind)
{
	return kind == FI_REDUCE || kind == FI_ALLREDUCE || kind == FI_REDUCE_SCATTER;
}

/* Whether one of its buffers holds count elements for each member. */
static inline bool tern_collective_has_blocks(enum fi_collective_op kind)
{
	return kind != FI_BARRIER && kind != FI_BROADCAST && kind != FI_REDUCE &&
	       kind != FI_ALLREDUCE;
}

/* The arguments must be valid. False without memory. */
bool tern_schedule_init(struct tern_schedule *schedule, const struct tern_collective_args *args,
			uint32_t size, uint32_t rank);
void tern_schedule_fini(struct tern_schedule *schedule);

/* Carries out a copy or a reduction. */
void tern_step_compute(const struct tern_step *step, const struct tern_collective_args *args);
