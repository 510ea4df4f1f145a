/* The receives that an application posts, up to their completion. */
#pragma once
#include "ops/state.h"

/* What a receive learns from a message's first frame. */
struct tern_envelope {
	uint64_t len, tag, data;
	bool has_data;
};

struct tern_receive {
	struct tern_completion completion;
	struct tern_posted posted;
	struct tern_context_node by_context; /* registered while it is posted */
	uint64_t capacity; /* of a multi-receive buffer: what is left, which iov describes */
	uint64_t message_len;
	struct tern_receive *buffer; /* the multi-receive buffer that this is a part of, or NULL */
	struct tern_engine *taker; /* FI_MULTI_RECV: the sharer that ended its last part, or NULL */
	struct tern_observer *observer;
	uint32_t iov_count;
	uint8_t space;
	bool wants_entry;
	bool multi, used, retired; /* FI_MULTI_RECV: is one; has taken a message; is unposted */
	uint32_t unfinished_parts; /* FI_MULTI_RECV: messages still arriving into it */
	struct iovec iov[TERN_IOV_LIMIT];
};

/* The engine that matches this one's messages. Collectives are never shared. */
static inline struct tern_engine *tern_receive_holder(struct tern_engine *engine,
						      enum tern_space space)
{
	return space == TERN_SPACE_COLLECTIVE ? engine : engine->inbox;
}

/* The peer of that engine by which a sender's messages are matched. */
static inline struct tern_peer *tern_receive_source(const struct tern_active_peer *active,
						    enum tern_space space)
{
	return space == TERN_SPACE_COLLECTIVE ? active->peer : active->origin;
}

/* Checks a receive's arguments, and says whether it names a source. 0 or -FI_E*. */
int tern_receive_check(const struct tern_engine *engine, const struct tern_request *request,
		       bool *directed);

/*
 * Finds and unposts the receive that matches a message. Returns TERN_TAKEN, with *matched NULL if
 * there is none; or TERN_LATER, with no receive taken, if memory is short.
 */
enum tern_verdict tern_receive_match(struct tern_active_peer *active, enum tern_space space,
				     const struct tern_envelope *envelope,
				     struct tern_receive **matched);

/*
 * Completes a matched receive, in the engine that its message came to: as a success if cause is
 * NULL, and otherwise as that error.
 */
void tern_receive_complete(struct tern_engine *engine, struct tern_receive *receive,
			   struct tern_peer *origin, const struct tern_cause *cause);

/*
 * Posts a receive in the collective space, which needs an observer. It sets *made before that can
 * be called. False without memory.
 */
bool tern_receive_collective(struct tern_engine *engine, struct tern_peer *source,
			     const struct tern_request *request, struct tern_receive **made);

/* Ends such a receive with FI_ECANCELED, even if a message is arriving into it. */
void tern_receive_abandon(struct tern_engine *engine, struct tern_receive *receive);

/* False if no posted receive has the context. */
bool tern_receive_cancel(struct tern_engine *engine, void *context);

/* For closing: deferred work counts nothing when this receive ends. */
static inline void tern_receive_silence(struct tern_receive *receive)
{
	if (receive->observer)
		receive->observer->silent = true;
}

/* For closing: drops the receives still posted, and what its inbox's know of the engine. */
void tern_receive_drop_all(struct tern_engine *engine);
