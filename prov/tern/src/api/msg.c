/* fi_msg(3) and fi_tagged(3). */
#include "api/post.h"

#define PEEK_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

static TERN_HOT_INLINE ssize_t post_send(struct fid_ep *fid, const struct iovec *iov, size_t count,
					 fi_addr_t dest, uint64_t tag, uint64_t data, void *context,
					 uint64_t flags)
{
	struct tern_request request = { .iov = iov,
					.iov_count = count,
					.addr = dest,
					.tag = tag,
					.data = data,
					.context = context,
					.flags = flags };

	return tern_post(fid, TERN_OP_SEND, &request);
}

static TERN_HOT_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len,
					   fi_addr_t dest, uint64_t tag, uint64_t data,
					   void *context, uint64_t flags)
{
	return post_send(fid, &(struct iovec){ (void *)buf, len }, 1, dest, tag, data, context,
			 flags);
}

static TERN_HOT_INLINE ssize_t post_recv(struct fid_ep *fid, const struct iovec *iov, size_t count,
					 fi_addr_t source, uint64_t tag, uint64_t ignore,
					 void *context, uint64_t flags)
{
	struct tern_request request = { .iov = iov,
					.iov_count = count,
					.addr = source,
					.tag = tag,
					.ignore = ignore,
					.context = context,
					.flags = flags | FI_RECV |
						 tern_ep_of(&fid->fid)->rx.completion };

	return tern_post(fid, TERN_OP_RECV, &request);
}

static TERN_HOT_INLINE ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc,
					 size_t count, fi_addr_t source, void *context)
{
	return post_recv(fid, iov, count, source, 0, 0, context, FI_MSG | tern_rx_defaults(fid));
}

static ssize_t msg_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			void *context)
{
	return msg_recvv(fid, &(struct iovec){ buf, len }, NULL, 1, source, context);
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	uint64_t refused = flags & PEEK_FLAGS;

	if (tern_unlikely(!msg || refused))
		return tern_post_bad_msg(msg, refused);
	return post_recv(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, 0, msg->context,
			 FI_MSG | (flags & TERN_RX_OP_FLAGS));
}

static ssize_t msg_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context)
{
	return send_buffer(fid, buf, len, dest, 0, 0, context, FI_MSG | tern_tx_defaults(fid));
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t dest, void *context)
{
	return post_send(fid, iov, count, dest, 0, 0, context, FI_MSG | tern_tx_defaults(fid));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (tern_unlikely(!msg || flags & TERN_REFUSED_FLAGS))
		return tern_post_bad_msg(msg, flags & TERN_REFUSED_FLAGS);
	return post_send(fid, msg->msg_iov, msg->iov_count, msg->addr, 0, msg->data, msg->context,
			 FI_MSG | tern_tx_flags(fid, flags));
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, dest, 0, 0, NULL, FI_MSG | FI_INJECT);
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, dest, 0, data, context,
			   FI_MSG | FI_REMOTE_CQ_DATA | tern_tx_defaults(fid));
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest)
{
	return send_buffer(fid, buf, len, dest, 0, data, NULL,
			   FI_MSG | FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_msg tern_msg_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_msg, injectdata),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static TERN_HOT_INLINE ssize_t tagged_recvv(struct fid_ep *fid, const struct iovec *iov,
					    void **desc, size_t count, fi_addr_t source,
					    uint64_t tag, uint64_t ignore, void *context)
{
	return post_recv(fid, iov, count, source, tag, ignore, context,
			 FI_TAGGED |
				 (tern_rx_defaults(fid) & tern_ep_of(&fid->fid)->tagged_rx_flags));
}

static ssize_t tagged_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return tagged_recvv(fid, &(struct iovec){ buf, len }, NULL, 1, source, tag, ignore,
			    context);
}

static ssize_t tagged_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	uint64_t allowed = flags & PEEK_FLAGS ? FI_COMPLETION | PEEK_FLAGS
					      : tern_ep_of(&fid->fid)->tagged_rx_flags;
	uint64_t refused = flags & (FI_TRIGGER | FI_MULTI_RECV) & ~allowed;

	if (tern_unlikely(!msg || refused))
		return tern_post_bad_msg(msg, refused);
	return post_recv(fid, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->ignore,
			 msg->context, FI_TAGGED | (flags & allowed));
}

static ssize_t tagged_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, dest, tag, 0, context, FI_TAGGED | tern_tx_defaults(fid));
}

static ssize_t tagged_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t dest, uint64_t tag, void *context)
{
	return post_send(fid, iov, count, dest, tag, 0, context, FI_TAGGED | tern_tx_defaults(fid));
}

static ssize_t tagged_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	if (tern_unlikely(!msg || flags & TERN_REFUSED_FLAGS))
		return tern_post_bad_msg(msg, flags & TERN_REFUSED_FLAGS);
	return post_send(fid, msg->msg_iov, msg->iov_count, msg->addr, msg->tag, msg->data,
			 msg->context, FI_TAGGED | tern_tx_flags(fid, flags));
}

static ssize_t tagged_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			     uint64_t tag)
{
	return send_buffer(fid, buf, len, dest, tag, 0, NULL, FI_TAGGED | FI_INJECT);
}

static ssize_t tagged_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, dest, tag, data, context,
			   FI_TAGGED | FI_REMOTE_CQ_DATA | tern_tx_defaults(fid));
}

static ssize_t tagged_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				 fi_addr_t dest, uint64_t tag)
{
	return send_buffer(fid, buf, len, dest, tag, data, NULL,
			   FI_TAGGED | FI_REMOTE_CQ_DATA | FI_INJECT);
}

struct fi_ops_tagged tern_tagged_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_tagged, injectdata),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
