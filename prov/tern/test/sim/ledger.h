/*
 * The record of every operation posted in this world. It checks what all kinds have in common: each
 * ends exactly once, in its turn behind a fence, and fails only if a fault explains it.
 */
#pragma once
#include "sim/buffer.h"
#include "sim/process.h"

enum sim_outcome {
	SIM_PENDING,
	SIM_SUCCEEDED,
	SIM_FAILED,
	SIM_UNKNOWN, /* its process ended, or it is an inject and some inject failed */
};

/* What to post. */
struct sim_post {
	struct sim_host *peer; /* NULL for a receive from anyone */
	size_t len;
	size_t segments; /* 0 gives one, unless len is 0 too */
	uint64_t tag, ignore;
	uint64_t flags; /* FI_COMPLETION is implied */
	bool silent;	/* no FI_COMPLETION; with FI_INJECT, no context either */
};

struct sim_op;

struct sim_op_class {
	const char *name;
	/* True if it explains the error. May be NULL. */
	bool (*explains)(const struct sim_op *op, const struct tern_completion *entry);
	/* Checks an entry, or a silent success if that is NULL. True if more entries follow. */
	bool (*complete)(struct sim_op *op, const struct tern_completion *entry);
	/* Runs once everything has ended. May be NULL. */
	void (*audit)(const struct sim_op *op);
};

struct sim_op {
	struct fi_context context;
	const struct sim_op_class *class;
	struct sim_process *process;
	struct sim_host *peer;
	struct sim_op *next;
	struct sim_op *successor; /* a later operation that uses this one's context */
	struct tern_list pending;
	uint32_t id;	       /* rises with every operation, and names the pattern that it sends */
	uint32_t ended_before; /* the id of the first operation posted after it ended */
	uint64_t posted_ns, ended_ns;
	enum tern_counter_role role;

	struct tern_request request;
	struct sim_buffer buffer;
	struct sim_buffer result; /* of an atomic that fetches */

	bool cancelling;
	bool fenced_off;	 /* it was behind a fence when an operation before that failed */
	bool perhaps_fenced_off; /* the same, or that may be the inject that failed */
	enum sim_outcome outcome;
	int err;
	struct tern_cause cause;
};

void sim_ledger_open(void);

/* A new id, for a pattern that is no operation's. */
uint32_t sim_ledger_draw_id(void);

/* Prepares an operation, its buffer and its request. */
void sim_op_init(struct sim_op *op, const struct sim_op_class *class, struct sim_process *process,
		 enum tern_counter_role role, const struct sim_post *post);

/* Records what posting returned, and polls the process. False if the engine refused for now. */
bool sim_op_posted(struct sim_op *op, int result);

/* Checks that an operation which has had an effect kept to the fences before it. */
void sim_op_check_fence(const struct sim_op *op);

/* Cancels a send, RMA or atomic that has a context. */
void sim_op_cancel(struct sim_op *op);

/* For sim_run_until. */
bool sim_op_ended(const void *op);

void sim_ledger_complete(struct sim_process *process, const struct tern_completion *entry);

/* Whether all that the process transmits has ended, by its counters. */
bool sim_ledger_transmitted(const struct sim_process *process);

/* Once all is transmitted, ends the silent operations and checks the counters. */
void sim_ledger_settle(struct sim_process *process);

/* The transmit context closes: no more is heard of its operations, but its injects are owed. */
void sim_ledger_abandon_transmits(struct sim_process *process);

void sim_ledger_abandon(struct sim_process *process);
void sim_ledger_print_pending(const struct sim_process *process);
void sim_ledger_audit(void);

/* How many operations had this outcome. */
size_t sim_ledger_count(enum sim_outcome outcome);
