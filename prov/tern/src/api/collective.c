/* tern has no collectives, but libfabric's inline wrappers call these slots without a check. */
#include "api/post.h"

#define BUFFERS                                                                                    \
	struct fid_ep *ep, const void *buf, size_t count, void *desc, void *result,                \
		void *result_desc

TERN_UNSUPPORTED(ssize_t, barrier, struct fid_ep *ep, fi_addr_t group, void *context)
TERN_UNSUPPORTED(ssize_t, barrier2, struct fid_ep *ep, fi_addr_t group, uint64_t flags,
		 void *context)
TERN_UNSUPPORTED(ssize_t, broadcast, struct fid_ep *ep, void *buf, size_t count, void *desc,
		 fi_addr_t group, fi_addr_t root, enum fi_datatype datatype, uint64_t flags,
		 void *context)
TERN_UNSUPPORTED(ssize_t, alltoall_or_allgather, BUFFERS, fi_addr_t group,
		 enum fi_datatype datatype, uint64_t flags, void *context)
TERN_UNSUPPORTED(ssize_t, allreduce_or_reduce_scatter, BUFFERS, fi_addr_t group,
		 enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
TERN_UNSUPPORTED(ssize_t, reduce, BUFFERS, fi_addr_t group, fi_addr_t root,
		 enum fi_datatype datatype, enum fi_op op, uint64_t flags, void *context)
TERN_UNSUPPORTED(ssize_t, scatter_or_gather, BUFFERS, fi_addr_t group, fi_addr_t root,
		 enum fi_datatype datatype, uint64_t flags, void *context)
TERN_UNSUPPORTED(ssize_t, collective_msg, struct fid_ep *ep, const struct fi_msg_collective *msg,
		 struct fi_ioc *result, void **result_desc, size_t result_count, uint64_t flags)

struct fi_ops_collective tern_collective_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_collective, barrier2),
	.barrier = no_barrier,
	.broadcast = no_broadcast,
	.alltoall = no_alltoall_or_allgather,
	.allreduce = no_allreduce_or_reduce_scatter,
	.allgather = no_alltoall_or_allgather,
	.reduce_scatter = no_allreduce_or_reduce_scatter,
	.reduce = no_reduce,
	.scatter = no_scatter_or_gather,
	.gather = no_scatter_or_gather,
	.msg = no_collective_msg,
	.barrier2 = no_barrier2,
};
