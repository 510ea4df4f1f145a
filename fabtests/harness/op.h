/*
 * Waiting for operations. Every wait attends to all open nodes, fails after patience_ms, and may
 * run in several threads at once. An operation that completes twice fails the test.
 */
#pragma once
#include <stdatomic.h>

#include "harness/clock.h"
#include "harness/node.h"

/* The context of an operation, zeroed before it is posted. */
struct op {
	struct fi_context reserved; /* FI_CLAIM lends this to the provider */
	atomic_bool done;
	struct fi_cq_err_entry entry; /* err is 0 for a success */
	fi_addr_t source;
	char error_text[200];
};

#define WAIT_UNTIL(condition)                                                                      \
	for (int64_t began_ = now_ms(); !(condition);)                                             \
	keep_waiting(HERE, #condition, began_)

/* Repeats a posting call while it gives -FI_EAGAIN. */
#define POST(call)                                                                                 \
	do {                                                                                       \
		ssize_t result_;                                                                   \
		WAIT_UNTIL((result_ = (call)) != -FI_EAGAIN);                                      \
		if (result_)                                                                       \
			FAIL("%s: %s", #call, fi_strerror((int)-result_));                         \
	} while (0)

#define AWAIT(op) await_result(HERE, op, 0)
#define AWAIT_ERROR(op, err) await_result(HERE, op, err)
#define AWAIT_ALL(ops, count)                                                                      \
	for (size_t index_ = 0; index_ < (count); index_++)                                        \
	AWAIT(&(ops)[index_])

/* Takes the next entry, error or not, of a node whose CQ is left to the test. */
#define NEXT_ENTRY(node, op) WAIT_UNTIL(read_entry(node, op))

void keep_waiting(const char *where, const char *what, int64_t began_ms);
void await_result(const char *where, struct op *op, int err);

/* Copies the node's next entry to op, if there is one. */
bool read_entry(struct node *node, struct op *op);

/* Marks the operation that an entry belongs to as done. */
void dispatch(const struct op *entry);

/* Keeps the nodes going for a while, to see that something does not happen. */
void run_for(int64_t ms);
void settle(void);
