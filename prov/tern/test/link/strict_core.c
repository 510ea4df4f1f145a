#include "strict_core.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "support.h"
#include "wrap.h"

#define PREFIX_BYTES 24
#define MAX_MESSAGE 2000
#define TX_DEPTH 24
#define RX_DEPTH 96
#define MAX_ENDPOINTS 16

struct strict_core strict_core;

struct name {
	uint32_t number, filler[2];
};

struct operation {
	uint8_t *buf;
	size_t len;
	void *context;
	struct address *to;
	bool failed;
};

struct address {
	struct name name;
	unsigned sends;
};

struct cq {
	struct fid_cq fid;
	struct endpoint *sender;
	struct operation done[RX_DEPTH];
	size_t count;
};

struct region {
	struct fid_mr fid;
	const uint8_t *start, *end;
	bool bound, enabled;
};

struct endpoint {
	struct fid_ep fid;
	struct name name;
	struct cq *rx_cq;
	struct operation sends[TX_DEPTH], receives[RX_DEPTH];
	size_t send_count, receive_count;
};

static struct endpoint *endpoints[MAX_ENDPOINTS];

static bool take(unsigned *count)
{
	return *count && (*count)--;
}

static int close_object(struct fid *fid)
{
	if (fid->fclass == FI_CLASS_EP)
		endpoints[((struct endpoint *)fid)->name.number] = NULL;
	free(fid);
	return 0;
}

static int bind_object(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (fid->fclass == FI_CLASS_MR)
		((struct region *)fid)->bound = true;
	else if (flags & FI_RECV)
		((struct endpoint *)fid)->rx_cq = (struct cq *)other;
	else if (flags & FI_TRANSMIT)
		((struct cq *)other)->sender = (struct endpoint *)fid;
	return 0;
}

static int control_object(struct fid *fid, int command, void *argument)
{
	if (fid->fclass == FI_CLASS_MR)
		((struct region *)fid)->enabled = ((struct region *)fid)->bound;
	if (command == FI_GETWAIT) {
		*(int *)argument = strict_core.wait_fd;
		return 0;
	}
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static void *new_object(size_t size, size_t class)
{
	static struct fi_ops ops = { .size = sizeof(ops),
				     .close = close_object,
				     .bind = bind_object,
				     .control = control_object };
	struct fid *fid = calloc(1, size);

	fid->fclass = class;
	fid->ops = &ops;
	return fid;
}

/* The prefix and the context are the provider's to write. */
static struct operation accept_operation(void *buf, size_t len, const struct region *region,
					 void *context)
{
	struct operation operation = { .buf = buf, .len = len, .context = context };

	REQUIRE(region && region->enabled && operation.buf >= region->start &&
			operation.buf + len <= region->end,
		"a buffer is not registered");
	memset(buf, 0xee, PREFIX_BYTES);
	memset(context, 0xee, sizeof(struct fi_context2));
	return operation;
}

static ssize_t post_receive(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t from,
			    void *context)
{
	struct endpoint *ep = (struct endpoint *)fid;
	struct operation *receive;

	if (ep->receive_count == RX_DEPTH || take(&strict_core.busy_receives))
		return -FI_EAGAIN;
	receive = strict_core.flushes_receives ? &ep->rx_cq->done[ep->rx_cq->count++]
					       : &ep->receives[ep->receive_count++];
	*receive = accept_operation(buf, len, desc, context);
	receive->failed = strict_core.flushes_receives;
	return 0;
}

static ssize_t post_send(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
	struct endpoint *ep = (struct endpoint *)fid;
	const struct iovec *iov = message->msg_iov;
	struct operation *send = &ep->sends[ep->send_count];

	if (ep->send_count == TX_DEPTH || take(&strict_core.busy_sends))
		return -FI_EAGAIN;
	if (take(&strict_core.refused_sends))
		return -FI_EIO;
	REQUIRE(iov->iov_len <= PREFIX_BYTES + MAX_MESSAGE, "a message is too long");
	*send = accept_operation(iov->iov_base, iov->iov_len, message->desc[0], message->context);
	send->to = (struct address *)(uintptr_t)message->addr;
	send->to->sends++;
	ep->send_count++;
	strict_core.sends++;
	strict_core.sends_with_more += !!(flags & FI_MORE);
	return 0;
}

static void deliver(const struct operation *send)
{
	struct endpoint *to = endpoints[send->to->name.number % MAX_ENDPOINTS];
	struct operation *receive;

	if (!to || !to->receive_count)
		return;
	receive = &to->rx_cq->done[to->rx_cq->count++];
	*receive = to->receives[--to->receive_count];
	receive->failed = send->len > receive->len || take(&strict_core.failed_receives);
	receive->len = tern_min(send->len, receive->len);
	memcpy(receive->buf, send->buf, receive->len);
}

/* Sends leave in order, and only when their CQ is read. Their completions come in reverse. */
static void progress_sends(struct cq *cq)
{
	struct endpoint *ep = cq->sender;

	for (size_t i = 0; i < ep->send_count; i++) {
		ep->sends[i].failed = take(&strict_core.failed_sends);
		if (!ep->sends[i].failed)
			deliver(&ep->sends[i]);
		ep->sends[i].to->sends--;
	}
	while (ep->send_count)
		cq->done[cq->count++] = ep->sends[--ep->send_count];
}

static struct operation shift(struct cq *cq)
{
	struct operation first = cq->done[0];

	memmove(cq->done, cq->done + 1, --cq->count * sizeof(first));
	return first;
}

static ssize_t read_cq(struct fid_cq *fid, void *buf, size_t limit)
{
	struct fi_cq_msg_entry *entries = buf;
	struct cq *cq = (struct cq *)fid;
	size_t count = 0;

	if (cq->sender && !strict_core.holds_sends)
		progress_sends(cq);
	while (count < limit && cq->count && !cq->done[0].failed) {
		struct operation done = shift(cq);

		entries[count++] =
			(struct fi_cq_msg_entry){ .op_context = done.context, .len = done.len };
	}
	if (count)
		return (ssize_t)count;
	return cq->count ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_cq_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	error->op_context = shift((struct cq *)fid).context;
	error->err = FI_EIO;
	return 1;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
		   void *context)
{
	static struct fi_ops_cq ops = { .read = read_cq, .readerr = read_cq_error };

	if (attr->wait_obj != FI_WAIT_NONE && !strict_core.wait_fd)
		return -FI_ENOSYS;
	*cq = new_object(sizeof(struct cq), FI_CLASS_CQ);
	(*cq)->ops = &ops;
	return 0;
}

static int insert_address(struct fid_av *av, const void *name, size_t count, fi_addr_t *handle,
			  uint64_t flags, void *context)
{
	struct address *address;

	if (take(&strict_core.refused_addresses))
		return 0;
	address = calloc(1, sizeof(*address));
	memcpy(&address->name, name, sizeof(address->name));
	*handle = (uintptr_t)address;
	strict_core.addresses++;
	return 1;
}

static int remove_address(struct fid_av *av, fi_addr_t *handle, size_t count, uint64_t flags)
{
	struct address *address = (struct address *)(uintptr_t)*handle;

	REQUIRE(!address->sends, "an address was removed while a send used it");
	free(address);
	strict_core.addresses--;
	return 0;
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		   void *context)
{
	static struct fi_ops_av ops = { .insert = insert_address, .remove = remove_address };

	*av = new_object(sizeof(**av), FI_CLASS_AV);
	(*av)->ops = &ops;
	return attr->type == FI_AV_MAP ? 0 : -FI_EINVAL;
}

static int get_name(fid_t fid, void *name, size_t *len)
{
	*len = sizeof(struct name);
	memcpy(name, &((struct endpoint *)fid)->name, *len);
	return 0;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
			 void *context)
{
	static struct fi_ops_msg msg_ops = { .recv = post_receive, .sendmsg = post_send };
	static struct fi_ops_cm cm_ops = { .getname = get_name };
	static uint32_t opened;
	struct endpoint *ep = new_object(sizeof(*ep), FI_CLASS_EP);

	ep->name.number = ++opened;
	ep->fid.msg = &msg_ops;
	ep->fid.cm = &cm_ops;
	endpoints[opened] = ep;
	*fid = &ep->fid;
	return 0;
}

static int register_region(struct fid *domain, const void *buf, size_t len, uint64_t access,
			   uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
			   void *context)
{
	struct region *region = new_object(sizeof(*region), FI_CLASS_MR);

	region->start = buf;
	region->end = region->start + len;
	region->fid.mem_desc = region;
	*mr = &region->fid;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	static struct fi_ops_domain ops = { .av_open = open_av,
					    .cq_open = open_cq,
					    .endpoint = open_endpoint };
	static struct fi_ops_mr mr_ops = { .reg = register_region };

	*domain = new_object(sizeof(**domain), FI_CLASS_DOMAIN);
	(*domain)->ops = &ops;
	(*domain)->mr = &mr_ops;
	return 0;
}

static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	return strict_core.trywait_result;
}

WRAP(int, fi_fabric, struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = { .domain = open_domain, .trywait = try_wait };

	if (strcmp(attr->prov_name, STRICT_CORE) != 0)
		return __real_fi_fabric(attr, fabric, context);
	*fabric = new_object(sizeof(**fabric), FI_CLASS_FABRIC);
	(*fabric)->ops = &ops;
	return 0;
}

WRAP(int, fi_getinfo, uint32_t version, const char *node, const char *service, uint64_t flags,
     const struct fi_info *hints, struct fi_info **info)
{
	struct fi_info ours = {
		.mode = FI_CONTEXT2 | FI_MSG_PREFIX,
		.addr_format = FI_ADDR_EFA,
		.src_addrlen = sizeof(struct name),
		.src_addr = &(struct name){ 0 },
		.tx_attr = &(struct fi_tx_attr){ .size = TX_DEPTH },
		.rx_attr = &(struct fi_rx_attr){ .size = RX_DEPTH },
		.ep_attr = &(struct fi_ep_attr){ .max_msg_size = MAX_MESSAGE,
						 .msg_prefix_size = PREFIX_BYTES },
		.domain_attr = &(struct fi_domain_attr){ .name = "memory",
							 .av_type = FI_AV_MAP,
							 .mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT },
		.fabric_attr =
			&(struct fi_fabric_attr){ .name = "process", .prov_name = STRICT_CORE },
	};

	if (strcmp(hints->fabric_attr->prov_name, STRICT_CORE) != 0)
		return __real_fi_getinfo(version, node, service, flags, hints, info);
	if (ours.mode & ~hints->mode || ours.domain_attr->mr_mode & ~hints->domain_attr->mr_mode)
		return -FI_ENODATA;
	if (hints->domain_attr->threading != FI_THREAD_DOMAIN)
		return -FI_ENODATA;
	*info = fi_dupinfo(&ours);
	return 0;
}
