/* Opening and closing a verbs link: the queue pair, its completion queues and its pool. */
#include "link/verbs/verbs.h"

#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/ib_name.h"

/* Enough for acks and short messages. Adapters do not report their limit, so less is tried too. */
#define WANTED_INLINE_BYTES 256

#define SIGNAL_EVERY 16

/*
 * The completion channel of a removed adapter stays readable for ever. So link.fd is an
 * edge-triggered epoll set around it, which lets the endpoint sleep.
 */
static int create_channel(struct tern_verbs *verbs)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	struct tern_link *link = &verbs->queues.link;

	verbs->channel = ibv_create_comp_channel(verbs->domain->context);
	if (!verbs->channel || fcntl(verbs->channel->fd, F_SETFL, O_NONBLOCK))
		return tern_verbs_failed(verbs->domain, "ibv_create_comp_channel");
	link->fd = epoll_create1(EPOLL_CLOEXEC);
	if (link->fd < 0 || epoll_ctl(link->fd, EPOLL_CTL_ADD, verbs->channel->fd, &event))
		return tern_verbs_failed(verbs->domain, "epoll");
	return 0;
}

static int create_cqs(struct tern_verbs *verbs)
{
	struct ibv_context *context = verbs->domain->context;

	/* After an error every send completes, signalled or not. */
	verbs->tx_cq = ibv_create_cq(context, verbs->queues.tx.count, NULL, NULL, 0);
	if (verbs->tx_cq)
		verbs->rx_cq =
			ibv_create_cq(context, verbs->queues.rx.count, NULL, verbs->channel, 0);
	return verbs->rx_cq ? 0 : tern_verbs_failed(verbs->domain, "ibv_create_cq");
}

static int register_pool(struct tern_verbs *verbs)
{
	struct tern_queues *queues = &verbs->queues;

	/* Before Linux 5.12, a fork would leave the pinned pages to the child. */
	madvise(queues->tx.base, queues->pool_bytes, MADV_DONTFORK);
	verbs->mr = ibv_reg_mr(verbs->domain->pd, queues->tx.base, queues->pool_bytes,
			       IBV_ACCESS_LOCAL_WRITE);
	return verbs->mr ? 0 : tern_verbs_failed(verbs->domain, "ibv_reg_mr");
}

static int create_qp(struct tern_verbs *verbs)
{
	union tern_ib_name name = { verbs->domain->base.device.addr };

	for (uint32_t inline_bytes = WANTED_INLINE_BYTES; !verbs->qp; inline_bytes /= 2) {
		struct ibv_qp_init_attr attr = {
			.send_cq = verbs->tx_cq,
			.recv_cq = verbs->rx_cq,
			.cap.max_send_wr = verbs->queues.tx.count,
			.cap.max_recv_wr = verbs->queues.rx.count,
			.cap.max_send_sge = 1,
			.cap.max_recv_sge = 1,
			.cap.max_inline_data = inline_bytes,
			.qp_type = IBV_QPT_UD,
		};

		verbs->qp = ibv_create_qp(verbs->domain->pd, &attr);
		if (!verbs->qp && !inline_bytes)
			return tern_verbs_failed(verbs->domain, "ibv_create_qp");
		verbs->max_inline = attr.cap.max_inline_data;
	}
	name.qpn = verbs->qp->qp_num;
	verbs->queues.link.name = name.addr;
	return tern_verbs_start(verbs) ? 0 : tern_verbs_failed(verbs->domain, "ibv_modify_qp");
}

/*
 * Unsignalled sends are known to have left only once a later one completes. So send one signalled
 * byte to ourselves, and wait for it.
 */
static void drain_sends(struct tern_verbs *verbs)
{
	struct tern_link *link = &verbs->queues.link;
	struct tern_dest self = { .addr = link->name };
	struct tern_tx_batch batch;

	if (verbs->broken || verbs->queues.tx_completed == verbs->queues.tx_queued)
		return;
	verbs->signal_every = 1;
	if (tern_queues_reserve(link, 1, &batch))
		tern_queues_send(link, &self, 1, 1);
	tern_queues_drain(&verbs->queues);
}

static void verbs_close(struct tern_link *link)
{
	struct tern_verbs *verbs = tern_verbs_of(link);

	drain_sends(verbs);
	if (verbs->qp)
		ibv_destroy_qp(verbs->qp);
	if (verbs->mr)
		ibv_dereg_mr(verbs->mr);
	if (verbs->rx_cq)
		ibv_destroy_cq(verbs->rx_cq);
	if (verbs->tx_cq)
		ibv_destroy_cq(verbs->tx_cq);
	if (link->fd >= 0)
		close(link->fd);
	if (verbs->channel)
		ibv_destroy_comp_channel(verbs->channel);
	tern_queues_destroy(&verbs->queues);
	free(verbs);
}

static const struct tern_link_ops verbs_ops = {
	.reserve = tern_queues_reserve,
	.send = tern_queues_send,
	.receive = tern_verbs_receive,
	.import = tern_queues_import,
	.forget = tern_queues_forget,
	.arm = tern_verbs_arm,
	.close = verbs_close,
};

int tern_verbs_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		    struct tern_link **link)
{
	struct tern_verbs *verbs = calloc(1, sizeof(*verbs));
	int traffic_class = domain->settings.verbs_traffic_class, ret;

	if (!verbs)
		return -FI_ENOMEM;
	verbs->domain = tern_container_of(domain, struct tern_verbs_domain, base);
	verbs->traffic_class = traffic_class < 0 ? dscp << 2 : traffic_class;
	verbs->signal_every = SIGNAL_EVERY;
	verbs->queues.link.ops = &verbs_ops;
	verbs->queues.link.fd = -1;
	verbs->queues.tx.count = TERN_QUEUES_TX_SLOTS;
	verbs->queues.rx.count = TERN_QUEUES_RX_SLOTS;
	verbs->queues.rx.prefix = sizeof(struct ibv_grh);

	ret = tern_queues_init(&verbs->queues, &domain->device, &tern_verbs_queues_ops);
	if (!ret)
		ret = create_channel(verbs);
	if (!ret)
		ret = create_cqs(verbs);
	if (!ret)
		ret = register_pool(verbs);
	if (!ret)
		ret = create_qp(verbs);
	if (ret) {
		verbs_close(&verbs->queues.link);
		return ret;
	}
	*link = &verbs->queues.link;
	return 0;
}
