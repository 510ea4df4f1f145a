/*
 * Triggered operations and deferred work: operations that wait for a counter. Those of one counter
 * start in the order of their thresholds, and then of their posting, each from a task (tasks.h).
 */
#pragma once
#include "ops/engine.h"

struct tern_condition {
	struct tern_counter *counter;
	uint64_t threshold;
	/*
	 * Names deferred work, or is NULL. Such work also counts the counter's errors towards its
	 * threshold. Unless it has FI_COMPLETION, its endpoint reports only its failure.
	 */
	void *work;
	struct tern_counter *completion_counter; /* of deferred work, or NULL */
};

/*
 * Checks the operation now, with the results of posting it, and copies all but its buffers. One
 * that can no longer be posted when its time comes ends with that error.
 */
int tern_trigger_add(struct tern_engine *engine, const struct tern_condition *condition,
		     const struct tern_operation *operation);

/* Deferred work that sets a counter, or adds to it. 0 or -FI_EAGAIN. */
int tern_trigger_add_count(struct tern_domain_state *domain, const struct tern_condition *condition,
			   struct tern_counter *target, uint64_t value, bool sets);

/* Cancels the oldest waiting operation with this context. False if there is none. */
bool tern_trigger_cancel(struct tern_engine *engine, void *context);

/* Drops deferred work, with no completion. False if it is unknown, or has started. */
bool tern_trigger_cancel_work(struct tern_domain_state *domain, void *work);

/* Drops the deferred work that waits for the counter, or for any if that is NULL. */
void tern_trigger_flush_work(struct tern_domain_state *domain, const struct tern_counter *counter);

/* For the engine's and the domain's own use. */
extern const size_t tern_trigger_size;
void tern_trigger_open(struct tern_engine *engine);
void tern_trigger_drop(struct tern_engine *engine, uint64_t sides); /* FI_TRANSMIT, FI_RECV */
void tern_trigger_drop_all(struct tern_engine *engine);
