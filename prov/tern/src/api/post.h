/* What the calls that post operations share. This is the fast path: a lock and an engine call. */
#pragma once
#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

#include "api/srx.h"
#include "api/trigger.h"

/* Unsupported flags that would change an operation's meaning. Other unknown flags are ignored. */
#define TERN_REFUSED_FLAGS (FI_MULTICAST | FI_COMMIT_COMPLETE)

#define TERN_TX_FLAGS (TERN_TX_OP_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE)

extern struct fi_ops_msg tern_msg_ops;
extern struct fi_ops_tagged tern_tagged_ops;
extern struct fi_ops_rma tern_rma_ops;
extern struct fi_ops_atomic tern_atomic_ops;
extern struct fi_ops_collective tern_collective_ops;

int tern_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags);
int tern_query_collective(struct fid_domain *domain, enum fi_collective_op kind,
			  struct fi_collective_attr *attr, uint64_t flags);

/* Logs why the engine refused a request. Needs the lock. */
__attribute__((cold)) void tern_post_explain(const struct tern_ep *ep,
					     const struct tern_request *request, int error);

/* Logs what is wrong with the arguments of a call that takes a message, and returns the error. */
__attribute__((cold)) int tern_post_bad_msg(const void *msg, uint64_t bad_flags);

/* The flags for the calls that take none. */
static inline uint64_t tern_tx_defaults(struct fid_ep *fid)
{
	const struct tern_ep_handle *handle = tern_ep_handle_of(&fid->fid);

	return atomic_load_explicit(&handle->tx_op_flags, memory_order_relaxed) |
	       handle->ep->tx.completion;
}

static inline uint64_t tern_rx_defaults(struct fid_ep *fid)
{
	return atomic_load_explicit(&tern_ep_handle_of(&fid->fid)->rx_op_flags,
				    memory_order_relaxed);
}

/* The flags for a transmit call that takes its own. */
static inline uint64_t tern_tx_flags(struct fid_ep *fid, uint64_t flags)
{
	return (flags & TERN_TX_FLAGS) | tern_ep_of(&fid->fid)->tx.completion;
}

/* Logs why a handle cannot post on a side, and returns the error. */
__attribute__((cold)) int tern_post_refuse(struct fid_ep *fid, enum tern_sides side);

/* Locks its lane and gives the engine; or gives NULL, without the lock, unless the side is enabled.
 */
static TERN_HOT_INLINE struct tern_engine *tern_post_begin(struct fid_ep *fid, enum tern_sides side)
{
	const struct tern_ep_handle *handle = tern_ep_handle_of(&fid->fid);
	struct tern_ep *ep = handle->ep;
	struct tern_lane *lane = tern_lane_lock_fast(&ep->member);

	if (tern_likely(ep->enabled_sides & handle->sides & side))
		return ep->polled.engine;
	tern_lock_release(&lane->lock);
	return NULL;
}

static TERN_HOT_INLINE ssize_t tern_post_end(struct tern_ep *ep, const struct tern_request *request,
					     int result)
{
	struct tern_lane *lane = tern_lane_of(&ep->member);

	tern_poller_after_post(&lane->poller, &ep->polled);
	if (tern_unlikely(result) && result != -FI_EAGAIN) {
		struct tern_request copy = *request;

		tern_post_explain(ep, &copy, -result);
	}
	tern_lock_release(&lane->lock);
	return result;
}

/*
 * Posts a send or a receive. It is inlined whole, so that each call keeps only the branches that
 * its arguments need. Rare paths get a copy of the request, which lets the original stay in
 * registers.
 */
static TERN_HOT_INLINE ssize_t tern_post(struct fid_ep *fid, enum tern_operation_kind kind,
					 const struct tern_request *request)
{
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	enum tern_sides side = kind == TERN_OP_SEND ? TERN_TX_SIDE : TERN_RX_SIDE;
	struct tern_engine *engine;

	if (tern_unlikely(!request->iov && request->iov_count))
		return tern_post_bad_msg(NULL, 0);
	if (kind == TERN_OP_RECV && tern_unlikely(fid->fid.fclass == FI_CLASS_SRX_CTX)) {
		struct tern_request copy = *request;

		return tern_srx_post(tern_srx_of(&fid->fid), &copy);
	}
	if (tern_unlikely(request->flags & FI_TRIGGER)) {
		struct tern_request copy = *request;

		return tern_post_triggered(
			fid, &(struct tern_operation){ .kind = kind, .request = &copy });
	}
	engine = tern_post_begin(fid, side);
	if (tern_unlikely(!engine))
		return tern_post_refuse(fid, side);
	return tern_post_end(ep, request,
			     kind == TERN_OP_SEND ? tern_engine_send(engine, request)
						  : tern_engine_recv(engine, request));
}
