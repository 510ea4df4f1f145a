/* fi_collective(3). */
#include "api/join.h"
#include "api/post.h"

/* Older versions of fi_broadcast took a direction. */
#define ALLOWED_FLAGS                                                                              \
	(FI_COMPLETION | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |        \
	 FI_MORE | FI_SEND | FI_RECV)

static const char *const names[] = {
	[FI_BARRIER] = "fi_barrier",	 [FI_BROADCAST] = "fi_broadcast",
	[FI_ALLTOALL] = "fi_alltoall",	 [FI_ALLREDUCE] = "fi_allreduce",
	[FI_ALLGATHER] = "fi_allgather", [FI_REDUCE_SCATTER] = "fi_reduce_scatter",
	[FI_REDUCE] = "fi_reduce",	 [FI_SCATTER] = "fi_scatter",
	[FI_GATHER] = "fi_gather",
};

struct call {
	struct tern_collective_args args;
	fi_addr_t group, root;
	uint64_t flags;
	void *context;
	const struct fi_ioc *result; /* if the call says how much room that has */
};

static int refuse(const struct call *call, int code, const char *why)
{
	return TERN_FAIL(code, FI_LOG_EP_DATA, "%s: %s\n", names[call->args.kind], why);
}

static bool is_rooted(enum fi_collective_op kind)
{
	return kind == FI_BROADCAST || kind == FI_REDUCE || kind == FI_SCATTER || kind == FI_GATHER;
}

static uint64_t max_count(enum fi_collective_op kind, size_t unit, uint32_t members)
{
	return tern_min(TERN_MAX_MSG_SIZE, SIZE_MAX / 2) / unit /
	       (tern_collective_has_blocks(kind) ? members : 1);
}

static int check_buffers(const struct call *call, const struct tern_mc *mc)
{
	const struct tern_collective_args *args = &call->args;
	enum fi_collective_op kind = args->kind;
	bool is_root = mc->rank == args->root;
	bool has_result = is_root || (kind != FI_REDUCE && kind != FI_GATHER);
	bool gathers = kind == FI_GATHER || kind == FI_ALLGATHER || kind == FI_ALLTOALL;

	if (args->count &&
	    ((!args->buf && (is_root || kind != FI_SCATTER)) || (!args->result && has_result)))
		return refuse(call, FI_EINVAL, "a buffer is NULL");
	if (call->result && has_result &&
	    call->result->count < args->count * (gathers ? mc->size : 1))
		return refuse(call, FI_EINVAL, "the result is too short");
	return 0;
}

/* Needs the lock. */
static int start(struct tern_ep *ep, struct call *call)
{
	const struct tern_mc *mc = tern_mc_at(ep, call->group);
	struct tern_collective_args *args = &call->args;
	struct tern_cntr *cntr = ep->counters[TERN_COUNT_SEND];
	size_t unit = tern_collective_unit(args->kind, args->datatype, args->op);
	int ret;

	if (!mc || !mc->group)
		return refuse(call, FI_EINVAL,
			      "the address is of no group that this endpoint is in");
	if (!unit)
		return refuse(call, FI_EOPNOTSUPP, "it does not have this op on this datatype");
	if (args->count > max_count(args->kind, unit, mc->size))
		return refuse(call, FI_EMSGSIZE, "too many elements");
	args->root = is_rooted(args->kind) ? tern_group_rank_of(mc->group, call->root) : 0;
	if (args->root == mc->size)
		return refuse(call, FI_EINVAL, "the root is not in the group");
	ret = check_buffers(call, mc);
	if (!ret)
		ret = tern_group_post(mc->group, args, cntr ? &cntr->counter : NULL, call->context,
				      call->flags | ep->tx.completion);
	if (ret == -FI_ENOMEM)
		return refuse(call, FI_ENOMEM, "no memory for its partial results");
	if (!ret)
		tern_poller_run_tasks(tern_ep_poller(ep));
	return ret;
}

static ssize_t post(struct fid_ep *fid, struct call *call)
{
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	int ret;

	if (!(ep->caps & FI_COLLECTIVE))
		return refuse(call, FI_ENOSYS, "the endpoint was opened without FI_COLLECTIVE");
	ret = tern_check_flags(names[call->args.kind], call->flags, ALLOWED_FLAGS);
	if (ret)
		return ret;
	tern_lane_lock(&ep->member);
	ret = start(ep, call);
	tern_lane_unlock(&ep->member);
	return ret;
}

static ssize_t post_any(struct fid_ep *fid, enum fi_collective_op kind, const void *buf,
			size_t count, void *result, fi_addr_t group, fi_addr_t root,
			enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
{
	return post(fid, &(struct call){ { kind, buf, result, count, datatype, op, 0 },
					 group,
					 root,
					 flags,
					 context,
					 NULL });
}

static ssize_t barrier2(struct fid_ep *fid, fi_addr_t group, uint64_t flags, void *context)
{
	return post_any(fid, FI_BARRIER, NULL, 0, NULL, group, 0, FI_VOID, FI_NOOP, flags, context);
}

static ssize_t barrier(struct fid_ep *fid, fi_addr_t group, void *context)
{
	return barrier2(fid, group, tern_tx_defaults(fid) & (FI_COMPLETION | FI_TRIGGER), context);
}

static ssize_t broadcast(struct fid_ep *fid, void *buf, size_t count, void *desc, fi_addr_t group,
			 fi_addr_t root, enum fi_datatype datatype, uint64_t flags, void *context)
{
	return post_any(fid, FI_BROADCAST, buf, count, buf, group, root, datatype, FI_NOOP, flags,
			context);
}

#define BUFFERS                                                                                    \
	struct fid_ep *fid, const void *buf, size_t count, void *desc, void *result,               \
		void *result_desc

static ssize_t alltoall(BUFFERS, fi_addr_t group, enum fi_datatype datatype, uint64_t flags,
			void *context)
{
	return post_any(fid, FI_ALLTOALL, buf, count, result, group, 0, datatype, FI_NOOP, flags,
			context);
}

static ssize_t allgather(BUFFERS, fi_addr_t group, enum fi_datatype datatype, uint64_t flags,
			 void *context)
{
	return post_any(fid, FI_ALLGATHER, buf, count, result, group, 0, datatype, FI_NOOP, flags,
			context);
}

static ssize_t allreduce(BUFFERS, fi_addr_t group, enum fi_datatype datatype, enum fi_op op,
			 uint64_t flags, void *context)
{
	return post_any(fid, FI_ALLREDUCE, buf, count, result, group, 0, datatype, op, flags,
			context);
}

static ssize_t reduce_scatter(BUFFERS, fi_addr_t group, enum fi_datatype datatype, enum fi_op op,
			      uint64_t flags, void *context)
{
	return post_any(fid, FI_REDUCE_SCATTER, buf, count, result, group, 0, datatype, op, flags,
			context);
}

static ssize_t reduce(BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		      enum fi_op op, uint64_t flags, void *context)
{
	return post_any(fid, FI_REDUCE, buf, count, result, group, root, datatype, op, flags,
			context);
}

static ssize_t scatter(BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		       uint64_t flags, void *context)
{
	return post_any(fid, FI_SCATTER, buf, count, result, group, root, datatype, FI_NOOP, flags,
			context);
}

static ssize_t gather(BUFFERS, fi_addr_t group, fi_addr_t root, enum fi_datatype datatype,
		      uint64_t flags, void *context)
{
	return post_any(fid, FI_GATHER, buf, count, result, group, root, datatype, FI_NOOP, flags,
			context);
}

/* The one segment of the message has the count of the other calls. */
static ssize_t collective_msg(struct fid_ep *fid, const struct fi_msg_collective *msg,
			      struct fi_ioc *result, void **result_desc, size_t result_count,
			      uint64_t flags)
{
	struct fi_ioc in = { 0 }, out = { 0 };

	if (!msg || msg->coll > FI_GATHER || msg->iov_count > 1 || result_count > 1 ||
	    (msg->iov_count && !msg->msg_iov) || (result_count && !result))
		return TERN_FAIL(
			FI_EINVAL, FI_LOG_EP_DATA,
			"a collective's message needs a known coll, and buffers of one segment\n");
	if (msg->iov_count && msg->coll != FI_BARRIER)
		in = *msg->msg_iov;
	if (result_count || msg->coll == FI_BROADCAST)
		out = msg->coll == FI_BROADCAST ? in : *result;
	return post(fid, &(struct call){ { msg->coll, in.addr, out.addr, in.count, msg->datatype,
					   msg->op, 0 },
					 msg->coll_addr,
					 msg->root_addr,
					 flags,
					 msg->context,
					 &out });
}

/* This is a query, so an unsupported collective is not logged. */
int tern_query_collective(struct fid_domain *domain, enum fi_collective_op kind,
			  struct fi_collective_attr *attr, uint64_t flags)
{
	size_t unit;
	int ret = tern_check_flags("fi_query_collective", flags, 0);

	if (ret)
		return ret;
	if (!attr || attr->mode)
		return TERN_FAIL(FI_EINVAL, FI_LOG_DOMAIN,
				 "fi_query_collective needs attributes, with a mode of 0\n");
	unit = tern_collective_unit(kind, attr->datatype, attr->op);
	if (!unit)
		return -FI_EOPNOTSUPP;
	attr->max_members = TERN_GROUP_SIZE_LIMIT;
	attr->datatype_attr = (struct fi_atomic_attr){ 0 };
	if (kind != FI_BARRIER)
		attr->datatype_attr =
			(struct fi_atomic_attr){ max_count(kind, unit, TERN_GROUP_SIZE_LIMIT),
						 unit };
	return 0;
}

struct fi_ops_collective tern_collective_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_collective, barrier2),
	.barrier = barrier,
	.broadcast = broadcast,
	.alltoall = alltoall,
	.allreduce = allreduce,
	.allgather = allgather,
	.reduce_scatter = reduce_scatter,
	.reduce = reduce,
	.scatter = scatter,
	.gather = gather,
	.msg = collective_msg,
	.barrier2 = barrier2,
};
