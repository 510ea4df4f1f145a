/* fi_atomic(3). libfabric gives lengths in elements; the engine takes them in bytes. */
#include "api/post.h"
#include "util/iov.h"

/* What the fetch and compare forms add to a struct fi_msg_atomic. */
struct extras {
	enum tern_atomic_form form;
	const struct fi_ioc *compare, *result;
	size_t compare_count, result_count;
};

static const struct extras plain = { .form = TERN_ATOMIC_PLAIN };

/* Clamps a count that might overflow. The result is still over the limit, so it is refused. */
static size_t bytes_of(size_t elements, size_t size)
{
	return tern_min(elements, TERN_ATOMIC_SIZE + 1) * size;
}

static bool convert(struct iovec *iov, const struct fi_ioc *ioc, size_t count, size_t size)
{
	if (count > TERN_IOV_LIMIT || (count && !ioc))
		return false;
	for (size_t i = 0; i < count; i++)
		iov[i] = (struct iovec){ ioc[i].addr, bytes_of(ioc[i].count, size) };
	return true;
}

static bool convert_ranges(struct fi_rma_iov *ranges, const struct fi_msg_atomic *msg, size_t size)
{
	const struct fi_rma_ioc *ioc = msg->rma_iov;

	if (msg->rma_iov_count > TERN_RMA_IOV_LIMIT || (msg->rma_iov_count && !ioc))
		return false;
	for (size_t i = 0; i < msg->rma_iov_count; i++)
		ranges[i] = (struct fi_rma_iov){ ioc[i].addr, bytes_of(ioc[i].count, size),
						 ioc[i].key };
	return true;
}

static ssize_t post_atomic(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			   const struct extras *extras, uint64_t flags)
{
	struct iovec operand[TERN_IOV_LIMIT], compare[TERN_IOV_LIMIT], result[TERN_IOV_LIMIT];
	struct fi_rma_iov ranges[TERN_RMA_IOV_LIMIT];
	size_t size = tern_atomic_size(extras->form, msg->datatype, msg->op);
	struct tern_request request = {
		.iov = operand,
		.iov_count = msg->op == FI_ATOMIC_READ ? 0 : msg->iov_count,
		.addr = msg->addr,
		.data = msg->data,
		.context = msg->context,
		.flags = flags,
	};
	struct tern_atomic_request atomic = {
		.form = extras->form,
		.datatype = msg->datatype,
		.op = msg->op,
		.compare = compare,
		.result = result,
		.compare_count = extras->compare_count,
		.result_count = extras->result_count,
	};
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	struct tern_engine *engine;

	if (!size)
		return TERN_FAIL(FI_EOPNOTSUPP, FI_LOG_EP_DATA,
				 "this form of atomic has no op %u on datatype %u\n", atomic.op,
				 atomic.datatype);
	if (!convert(operand, msg->msg_iov, request.iov_count, size) ||
	    !convert(compare, extras->compare, extras->compare_count, size) ||
	    !convert(result, extras->result, extras->result_count, size) ||
	    !convert_ranges(ranges, msg, size))
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_DATA,
				 "an atomic's vector is NULL, or has too many segments\n");
	if (flags & FI_INJECT && tern_iov_len(operand, request.iov_count) > TERN_INJECT_SIZE)
		return TERN_FAIL(FI_EMSGSIZE, FI_LOG_EP_DATA,
				 "an injected atomic takes at most %d bytes\n", TERN_INJECT_SIZE);
	if (flags & FI_TRIGGER)
		return tern_post_triggered(
			fid, &(struct tern_operation){ TERN_OP_ATOMIC, &request, ranges,
						       msg->rma_iov_count, &atomic });
	engine = tern_post_begin(fid, TERN_TX_SIDE);
	if (!engine)
		return tern_post_refuse(fid, TERN_TX_SIDE);
	return tern_post_end(
		ep, &request,
		tern_engine_atomic(engine, &request, ranges, msg->rma_iov_count, &atomic));
}

static ssize_t post_msg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			const struct extras *extras, uint64_t flags)
{
	if (!msg || flags & (TERN_REFUSED_FLAGS | FI_TAGGED))
		return tern_post_bad_msg(msg, flags & (TERN_REFUSED_FLAGS | FI_TAGGED));
	return post_atomic(fid, msg, extras, tern_tx_flags(fid, flags));
}

static size_t elements_of(const struct fi_ioc *ioc, size_t count)
{
	size_t elements = 0;

	for (size_t i = 0; ioc && i < tern_min(count, TERN_IOV_LIMIT); i++)
		elements += bytes_of(ioc[i].count, 1);
	return elements;
}

/* For the calls whose one remote range is as long as the local vector. */
static ssize_t post_vector(struct fid_ep *fid, const struct fi_ioc *ioc, size_t count,
			   const struct extras *extras, fi_addr_t peer, uint64_t addr, uint64_t key,
			   enum fi_datatype datatype, enum fi_op op, void *context, uint64_t flags)
{
	size_t elements = op == FI_ATOMIC_READ ? elements_of(extras->result, extras->result_count)
					       : elements_of(ioc, count);
	struct fi_rma_ioc range = { addr, elements, key };
	struct fi_msg_atomic msg = { ioc, NULL, count, peer, &range, 1, datatype, op, context, 0 };

	return post_atomic(fid, &msg, extras, flags);
}

static ssize_t atomic_writev(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
			     size_t count, fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post_vector(fid, ioc, count, &plain, peer, addr, key, datatype, op, context,
			   tern_tx_defaults(fid));
}

static ssize_t atomic_write(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return atomic_writev(fid, &(struct fi_ioc){ (void *)buf, count }, NULL, 1, peer, addr, key,
			     datatype, op, context);
}

static ssize_t atomic_writemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return post_msg(fid, msg, &plain, flags);
}

static ssize_t atomic_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t peer,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	return post_vector(fid, &(struct fi_ioc){ (void *)buf, count }, 1, &plain, peer, addr, key,
			   datatype, op, NULL, FI_INJECT);
}

static ssize_t atomic_fetchv(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
			     size_t count, struct fi_ioc *result, void **result_desc,
			     size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			     enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct extras extras = { TERN_ATOMIC_FETCH, NULL, result, 0, result_count };

	return post_vector(fid, ioc, count, &extras, peer, addr, key, datatype, op, context,
			   tern_tx_defaults(fid));
}

static ssize_t atomic_fetch(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct fi_ioc operands = { (void *)buf, count }, results = { result, count };

	return atomic_fetchv(fid, &operands, NULL, 1, &results, NULL, 1, peer, addr, key, datatype,
			     op, context);
}

static ssize_t atomic_fetchmsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			       struct fi_ioc *result, void **result_desc, size_t result_count,
			       uint64_t flags)
{
	struct extras extras = { TERN_ATOMIC_FETCH, NULL, result, 0, result_count };

	return post_msg(fid, msg, &extras, flags);
}

static ssize_t atomic_comparev(struct fid_ep *fid, const struct fi_ioc *ioc, void **desc,
			       size_t count, const struct fi_ioc *compare, void **compare_desc,
			       size_t compare_count, struct fi_ioc *result, void **result_desc,
			       size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			       enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct extras extras = { TERN_ATOMIC_COMPARE, compare, result, compare_count,
				 result_count };

	return post_vector(fid, ioc, count, &extras, peer, addr, key, datatype, op, context,
			   tern_tx_defaults(fid));
}

static ssize_t atomic_compare(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype datatype, enum fi_op op, void *context)
{
	struct fi_ioc operands = { (void *)buf, count }, results = { result, count };
	struct fi_ioc compares = { (void *)compare, count };

	return atomic_comparev(fid, &operands, NULL, 1, &compares, NULL, 1, &results, NULL, 1, peer,
			       addr, key, datatype, op, context);
}

static ssize_t atomic_comparemsg(struct fid_ep *fid, const struct fi_msg_atomic *msg,
				 const struct fi_ioc *compare, void **compare_desc,
				 size_t compare_count, struct fi_ioc *result, void **result_desc,
				 size_t result_count, uint64_t flags)
{
	struct extras extras = { TERN_ATOMIC_COMPARE, compare, result, compare_count,
				 result_count };

	return post_msg(fid, msg, &extras, flags);
}

/* count may be NULL. This is a query, so an unsupported atomic is not logged. */
static int valid(enum tern_atomic_form form, enum fi_datatype datatype, enum fi_op op,
		 size_t *count)
{
	size_t size = tern_atomic_size(form, datatype, op);

	if (!size)
		return -FI_EOPNOTSUPP;
	if (count)
		*count = TERN_ATOMIC_SIZE / size;
	return 0;
}

static int write_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(TERN_ATOMIC_PLAIN, datatype, op, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op, size_t *count)
{
	return valid(TERN_ATOMIC_FETCH, datatype, op, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,
			 size_t *count)
{
	return valid(TERN_ATOMIC_COMPARE, datatype, op, count);
}

int tern_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags)
{
	enum tern_atomic_form form = TERN_ATOMIC_PLAIN;
	int ret;

	if (flags & FI_TAGGED)
		return -FI_EOPNOTSUPP;
	if (flags == FI_FETCH_ATOMIC)
		form = TERN_ATOMIC_FETCH;
	else if (flags == FI_COMPARE_ATOMIC)
		form = TERN_ATOMIC_COMPARE;
	else if (flags)
		return tern_check_flags("fi_query_atomic", flags, 0);
	ret = valid(form, datatype, op, attr ? &attr->count : NULL);
	if (!ret && attr)
		attr->size = tern_atomic_size(form, datatype, op);
	return ret;
}

struct fi_ops_atomic tern_atomic_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_atomic, compwritevalid),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_fetch,
	.readwritev = atomic_fetchv,
	.readwritemsg = atomic_fetchmsg,
	.compwrite = atomic_compare,
	.compwritev = atomic_comparev,
	.compwritemsg = atomic_comparemsg,
	.writevalid = write_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
