/* fi_rma(3). */
#include "api/post.h"
#include "util/iov.h"

/* A read ignores these, which it may inherit from op_flags. */
#define WRITE_ONLY_FLAGS (FI_INJECT | FI_REMOTE_CQ_DATA)

static ssize_t post_rma(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct tern_ep *ep = tern_ep_of(&fid->fid);
	struct tern_request request = {
		.iov = msg->msg_iov,
		.iov_count = msg->iov_count,
		.addr = msg->addr,
		.data = msg->data,
		.context = msg->context,
		.flags = flags & FI_READ ? flags & ~WRITE_ONLY_FLAGS : flags,
	};
	struct tern_engine *engine;

	if (tern_unlikely((msg->iov_count && !msg->msg_iov) ||
			  (msg->rma_iov_count && !msg->rma_iov)))
		return tern_post_bad_msg(NULL, 0);
	if (tern_unlikely(flags & FI_TRIGGER))
		return tern_post_triggered(
			fid, &(struct tern_operation){ TERN_OP_RMA, &request, msg->rma_iov,
						       msg->rma_iov_count, NULL });
	engine = tern_post_begin(fid, TERN_TX_SIDE);
	if (tern_unlikely(!engine))
		return tern_post_refuse(fid, TERN_TX_SIDE);
	return tern_post_end(ep, &request,
			     tern_engine_rma(engine, &request, msg->rma_iov, msg->rma_iov_count));
}

/* For the calls whose one remote range is as long as the local vector. */
static ssize_t post_vector(struct fid_ep *fid, const struct iovec *iov, size_t count,
			   fi_addr_t peer, uint64_t addr, uint64_t key, uint64_t data,
			   void *context, uint64_t flags)
{
	struct fi_rma_iov range = { addr,
				    iov && count <= TERN_IOV_LIMIT ? tern_iov_len(iov, count) : 0,
				    key };
	struct fi_msg_rma msg = { iov, NULL, count, peer, &range, 1, context, data };

	return post_rma(fid, &msg, flags);
}

static ssize_t post_buffer(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t peer,
			   uint64_t addr, uint64_t key, uint64_t data, void *context,
			   uint64_t flags)
{
	return post_vector(fid, &(struct iovec){ (void *)buf, len }, 1, peer, addr, key, data,
			   context, flags);
}

static ssize_t post_msg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t direction,
			uint64_t flags)
{
	if (tern_unlikely(!msg || flags & TERN_REFUSED_FLAGS))
		return tern_post_bad_msg(msg, flags & TERN_REFUSED_FLAGS);
	return post_rma(fid, msg, direction | tern_tx_flags(fid, flags));
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return post_buffer(fid, buf, len, peer, addr, key, 0, context,
			   FI_READ | tern_tx_defaults(fid));
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post_vector(fid, iov, count, peer, addr, key, 0, context,
			   FI_READ | tern_tx_defaults(fid));
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(fid, msg, FI_READ, flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post_buffer(fid, buf, len, peer, addr, key, 0, context,
			   FI_WRITE | tern_tx_defaults(fid));
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post_vector(fid, iov, count, peer, addr, key, 0, context,
			   FI_WRITE | tern_tx_defaults(fid));
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_msg(fid, msg, FI_WRITE, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return post_buffer(fid, buf, len, peer, addr, key, 0, NULL, FI_WRITE | FI_INJECT);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	return post_buffer(fid, buf, len, peer, addr, key, data, context,
			   FI_WRITE | FI_REMOTE_CQ_DATA | tern_tx_defaults(fid));
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return post_buffer(fid, buf, len, peer, addr, key, data, NULL,
			   FI_WRITE | FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_rma tern_rma_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_rma, injectdata),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
