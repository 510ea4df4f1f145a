/* Turning a finished operation into an entry. */
#pragma once
#include "ops/completion.h"

/* Takes an object from the pool, with a successful entry that says nothing yet. May be NULL. */
static inline void *tern_report_new(struct tern_pool *pool, void *context, uint64_t flags)
{
	struct tern_completion *completion = tern_pool_get(pool);

	if (tern_unlikely(!completion))
		return NULL;
	completion->pool = pool;
	completion->context = context;
	completion->flags = flags;
	completion->len = completion->data = completion->tag = 0;
	completion->buf = NULL;
	completion->source = FI_ADDR_NOTAVAIL;
	completion->err = 0;
	return completion;
}

/* For errors that no peer caused. */
static inline void tern_report_error(struct tern_completion *completion, int err)
{
	completion->err = err;
	completion->olen = 0;
	completion->cause = (struct tern_cause){ 0 };
}

static inline void tern_report_cause(struct tern_completion *completion,
				     const struct tern_cause *cause)
{
	static const int errors[TERN_CAUSE_COUNT] = {
		[TERN_CAUSE_NONE] = FI_EOTHER,
		[TERN_CAUSE_TIMED_OUT] = FI_ETIMEDOUT,
		[TERN_CAUSE_NEVER_LISTENED] = FI_ETIMEDOUT,
		[TERN_CAUSE_PORT_CLOSED] = FI_ECONNREFUSED,
		[TERN_CAUSE_RESTARTED] = FI_ECONNRESET,
		[TERN_CAUSE_RESET] = FI_ECONNRESET,
		[TERN_CAUSE_PEER_CLOSED] = FI_ESHUTDOWN,
		[TERN_CAUSE_WRONG_KEY] = FI_EACCES,
		[TERN_CAUSE_WRONG_VERSION] = FI_EOPNOTSUPP,
		[TERN_CAUSE_RETIRED] = FI_ECONNRESET,
		[TERN_CAUSE_WITHDRAWN] = FI_ECANCELED,
		[TERN_CAUSE_BAD_KEY] = FI_EACCES,
		[TERN_CAUSE_BAD_RANGE] = FI_EACCES,
		[TERN_CAUSE_BAD_ACCESS] = FI_EACCES,
		[TERN_CAUSE_UNSUPPORTED] = FI_EOPNOTSUPP,
		[TERN_CAUSE_PROTOCOL] = FI_EREMOTEIO,
		[TERN_CAUSE_UNKNOWN_SOURCE] = FI_EADDRNOTAVAIL,
		[TERN_CAUSE_OLD_PEER] = FI_EOPNOTSUPP,
		[TERN_CAUSE_FENCED] = FI_ECANCELED,
	};

	completion->err = errors[cause->kind];
	completion->olen = 0;
	completion->cause = *cause;
}

/* Queues the entry if it is wanted or an error, and otherwise frees its operation. */
static inline void tern_report(struct tern_done_queue *queue, struct tern_completion *completion,
			       bool wanted)
{
	if (queue && (wanted || completion->err))
		tern_done_queue_push(queue, completion);
	else
		tern_completion_free(completion);
}
