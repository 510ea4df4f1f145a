/* Opening and closing a verbs link: the queue pair, its completion queues and its pool. */
#include "link/verbs/verbs.h"

#include <fcntl.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "link/ib_name.h"

/* Enough for acks and short messages. Devices do not say what they allow, so less is tried too. */
#define WANTED_INLINE_BYTES 256

#define SIGNAL_EVERY 16

/* The channel of a removed device shows an error for ever, so sleepers see only its edges. */
static int create_channel(struct tern_verbs *verbs)
{
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	struct tern_link *link = &verbs->posted.link;

	verbs->channel = ibv_create_comp_channel(verbs->domain->context);
	if (!verbs->channel || fcntl(verbs->channel->fd, F_SETFL, O_NONBLOCK))
		return tern_verbs_failed(verbs->domain, "ibv_create_comp_channel");
	link->fd = epoll_create1(EPOLL_CLOEXEC);
	if (link->fd < 0 || epoll_ctl(link->fd, EPOLL_CTL_ADD, verbs->channel->fd, &edge))
		return tern_verbs_failed(verbs->domain, "epoll");
	return 0;
}

static int create_cqs(struct tern_verbs *verbs)
{
	struct ibv_context *context = verbs->domain->context;

	/* After an error every send completes, signalled or not. */
	verbs->tx_cq = ibv_create_cq(context, verbs->posted.tx.count, NULL, NULL, 0);
	if (verbs->tx_cq)
		verbs->rx_cq =
			ibv_create_cq(context, verbs->posted.rx.count, NULL, verbs->channel, 0);
	return verbs->rx_cq ? 0 : tern_verbs_failed(verbs->domain, "ibv_create_cq");
}

static int register_pool(struct tern_verbs *verbs)
{
	struct tern_posted *posted = &verbs->posted;

	/* Before Linux 5.12, a fork would leave the pinned pages to the child. */
	madvise(posted->tx.base, posted->pool_bytes, MADV_DONTFORK);
	verbs->mr = ibv_reg_mr(verbs->domain->pd, posted->tx.base, posted->pool_bytes,
			       IBV_ACCESS_LOCAL_WRITE);
	return verbs->mr ? 0 : tern_verbs_failed(verbs->domain, "ibv_reg_mr");
}

static int create_qp(struct tern_verbs *verbs)
{
	union tern_ib_name name = { verbs->domain->base.port.addr };

	for (uint32_t inline_bytes = WANTED_INLINE_BYTES; !verbs->qp; inline_bytes /= 2) {
		struct ibv_qp_init_attr attr = {
			.send_cq = verbs->tx_cq,
			.recv_cq = verbs->rx_cq,
			.cap.max_send_wr = verbs->posted.tx.count,
			.cap.max_recv_wr = verbs->posted.rx.count,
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
	verbs->posted.link.name = name.addr;
	return tern_verbs_reset(verbs) ? 0 : tern_verbs_failed(verbs->domain, "ibv_modify_qp");
}

/* Only a later completion shows that unsignalled sends have left: ask for one, from a byte to us.
 */
static void drain_sends(struct tern_verbs *verbs)
{
	struct tern_link *link = &verbs->posted.link;
	struct tern_dest self = { .addr = link->name };
	struct tern_tx_batch batch;

	if (verbs->broken || verbs->posted.tx_finished == verbs->posted.tx_queued)
		return;
	verbs->signal_every = 1;
	if (tern_posted_reserve(link, 1, &batch))
		tern_posted_send(link, &self, 1, 1);
	tern_posted_drain(&verbs->posted);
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
	tern_posted_destroy(&verbs->posted);
	free(verbs);
}

static const struct tern_link_ops verbs_ops = {
	.reserve = tern_posted_reserve,
	.send = tern_posted_send,
	.receive = tern_verbs_receive,
	.import = tern_posted_import,
	.forget = tern_posted_forget,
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
	verbs->posted.link.ops = &verbs_ops;
	verbs->posted.link.fd = -1;
	verbs->posted.tx.count = TERN_POSTED_TX_SLOTS;
	verbs->posted.rx.count = TERN_POSTED_RX_SLOTS;
	verbs->posted.rx.prefix = sizeof(struct ibv_grh);

	ret = tern_posted_init(&verbs->posted, &domain->port, &tern_verbs_posted_ops);
	if (!ret)
		ret = create_channel(verbs);
	if (!ret)
		ret = create_cqs(verbs);
	if (!ret)
		ret = register_pool(verbs);
	if (!ret)
		ret = create_qp(verbs);
	if (ret) {
		verbs_close(&verbs->posted.link);
		return ret;
	}
	*link = &verbs->posted.link;
	return 0;
}
