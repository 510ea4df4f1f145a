/* What the calls that post operations share. This is the fast path: a lock and an engine call. */
#pragma once
#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

#include "api/ep.h"

/* Unsupported flags that would change an operation's meaning. Other unknown flags are ignored. */
#define TERN_REFUSED_FLAGS (FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE)

#define TERN_TX_FLAGS (TERN_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE)

extern struct fi_ops_msg tern_msg_ops;
extern struct fi_ops_tagged tern_tagged_ops;
extern struct fi_ops_rma tern_rma_ops;
extern struct fi_ops_atomic tern_atomic_ops;
extern struct fi_ops_collective tern_collective_ops;

int tern_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags);

/* Logs why the engine refused a request. Needs the lock. */
__attribute__((cold)) void tern_post_explain(const struct tern_ep *ep,
					     const struct tern_request *request, int error);

/* Logs what is wrong with the arguments of a call that takes a message, and returns the error. */
__attribute__((cold)) int tern_post_bad_msg(const void *msg, uint64_t bad_flags);

/* The flags for a call that takes none. */
static inline uint64_t tern_default_flags(const struct tern_ep_side *side)
{
	return atomic_load_explicit(&side->op_flags, memory_order_relaxed) | side->completion;
}

static inline uint64_t tern_tx_defaults(struct fid_ep *fid)
{
	return tern_default_flags(&tern_ep_of(&fid->fid)->tx);
}

/* The flags for a transmit call that takes its own. */
static inline uint64_t tern_tx_flags(struct fid_ep *fid, uint64_t flags)
{
	return (flags & TERN_TX_FLAGS) | tern_ep_of(&fid->fid)->tx.completion;
}

/* Takes the lock and gives the engine; or gives NULL, without the lock, before fi_enable. */
static inline struct tern_engine *tern_post_begin(struct tern_ep *ep)
{
	tern_lock_take_fast(&ep->domain->lock);
	if (tern_likely(ep->polled.engine))
		return ep->polled.engine;
	tern_lock_release(&ep->domain->lock);
	return NULL;
}

static inline ssize_t tern_post_end(struct tern_ep *ep, const struct tern_request *request,
				    int result)
{
	tern_poller_after_post(&ep->domain->poller, &ep->polled);
	if (tern_unlikely(result) && result != -FI_EAGAIN)
		tern_post_explain(ep, request, -result);
	tern_lock_release(&ep->domain->lock);
	return result;
}

/* Posts a send or a receive. */
static inline ssize_t tern_post(struct fid_ep *fid,
				int (*start)(struct tern_engine *engine,
					     const struct tern_request *request),
				const struct tern_request *request)
{
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	struct tern_engine *engine;

	if (tern_unlikely(!request->iov && request->iov_count))
		return tern_post_bad_msg(NULL, 0);
	engine = tern_post_begin(ep);
	if (tern_unlikely(!engine))
		return tern_ep_not_enabled();
	return tern_post_end(ep, request, start(engine, request));
}
