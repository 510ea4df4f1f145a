/* Opening and closing a core link: the core's endpoint and what is bound to it. */
#include "link/core/core.h"

#include <fcntl.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "link/inet.h"

/* A socket has its own queue in the kernel, so few slots suffice, and those stay in the cache. */
#define SOCKET_RX_SLOTS (2 * TERN_QUEUES_BATCH)

#define CHECK(core, call, ...) tern_core_check((core)->domain, #call, call(__VA_ARGS__))
#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

static bool has_inet_names(const struct tern_core *core)
{
	return core->domain->base.device.class->names == &tern_inet_names;
}

static bool uses_udp_socket(const struct tern_core *core)
{
	return has_inet_names(core) && core->domain->info->ep_attr->protocol == FI_PROTO_UDP;
}

static bool is_udp_provider(const struct tern_core *core)
{
	return uses_udp_socket(core) && !strcmp(core->domain->info->fabric_attr->prov_name, "udp");
}

/*
 * FI_MSG_PREFIX applies to the directions whose mode has it (for the verbs provider, receives
 * only), or to both if only the general mode has it.
 */
static void choose_slot_layout(struct tern_core *core)
{
	const struct fi_info *info = core->domain->info;
	uint64_t tx_mode = info->tx_attr->mode, rx_mode = info->rx_attr->mode;
	struct tern_queues *queues = &core->queues;

	if (!((tx_mode | rx_mode) & FI_MSG_PREFIX))
		tx_mode = rx_mode = info->mode;
	queues->tx.prefix = tx_mode & FI_MSG_PREFIX ? info->ep_attr->msg_prefix_size : 0;
	queues->rx.prefix = rx_mode & FI_MSG_PREFIX ? info->ep_attr->msg_prefix_size : 0;
	queues->tx.count = tern_min(info->tx_attr->size, TERN_QUEUES_TX_SLOTS);
	queues->rx.count = tern_min(info->rx_attr->size,
				    uses_udp_socket(core) ? SOCKET_RX_SLOTS : TERN_QUEUES_RX_SLOTS);
}

static bool can_sleep_on_rx_cq(struct tern_core *core)
{
	struct fid *cq = &core->rx_cq->fid;
	int ret = fi_control(cq, FI_GETWAIT, &core->queues.link.fd);

	if (!ret)
		ret = fi_trywait(core->domain->fabric, &cq, 1);
	return !ret || ret == -FI_EAGAIN;
}

/*
 * With FI_WAIT_FD the udp provider keeps its socket in an epoll set, which costs the kernel a
 * wake-up for every datagram, and 6% of the bandwidth. So we sleep on the socket itself. libfabric
 * does not expose it, but it normally gets the descriptor number that try_address has just freed:
 * check that this is a datagram socket with our endpoint's address.
 */
static bool can_sleep_on_socket(const struct tern_core *core)
{
	struct tern_addr name = { 0 };
	union tern_sockaddr found = { 0 };
	socklen_t found_len = sizeof(found), type_len = sizeof(int);
	size_t len = sizeof(name);
	int type = 0;

	return is_udp_provider(core) && !fi_getname(&core->ep->fid, &name, &len) &&
	       !getsockopt(core->trial_fd, SOL_SOCKET, SO_TYPE, &type, &type_len) &&
	       type == SOCK_DGRAM && !getsockname(core->trial_fd, &found.any, &found_len) &&
	       found_len == len && !memcmp(&found, &name, len);
}

static int open_rx_cq(struct tern_core *core)
{
	struct fi_cq_attr attr = {
		.size = core->queues.rx.count,
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = FI_WAIT_FD,
	};
	int *fd = &core->queues.link.fd;

	if (can_sleep_on_socket(core)) {
		core->fd_kind = TERN_CORE_FD_SOCKET;
		*fd = core->trial_fd;
		fcntl(*fd, F_SETFD, FD_CLOEXEC);
		attr.wait_obj = FI_WAIT_NONE;
		return CHECK(core, fi_cq_open, core->domain->domain, &attr, &core->rx_cq, NULL);
	}
	if (!fi_cq_open(core->domain->domain, &attr, &core->rx_cq, NULL)) {
		if (can_sleep_on_rx_cq(core)) {
			fcntl(*fd, F_SETFD, FD_CLOEXEC);
			return 0;
		}
		fi_close(&core->rx_cq->fid);
	}

	core->rx_cq = NULL;
	*fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (*fd < 0)
		return tern_core_check(core->domain, "timerfd_create", -errno);
	core->fd_kind = TERN_CORE_FD_TIMER;
	attr.wait_obj = FI_WAIT_NONE;
	return CHECK(core, fi_cq_open, core->domain->domain, &attr, &core->rx_cq, NULL);
}

static int open_av_and_cqs(struct tern_core *core)
{
	struct fi_av_attr av_attr = { .type = core->domain->info->domain_attr->av_type };
	struct fi_cq_attr cq_attr = { .size = core->queues.tx.count, .format = FI_CQ_FORMAT_MSG };
	int ret;

	if (av_attr.type == FI_AV_UNSPEC)
		av_attr.type = FI_AV_TABLE;
	ret = CHECK(core, fi_av_open, core->domain->domain, &av_attr, &core->av, NULL);
	if (!ret)
		ret = CHECK(core, fi_cq_open, core->domain->domain, &cq_attr, &core->tx_cq, NULL);
	return ret ? ret : open_rx_cq(core);
}

/*
 * Binds a socket of our own first, since the udp provider leaks its socket when a bind fails. This
 * also gives the size of a default receive buffer.
 */
static int try_address(struct tern_core *core, const struct tern_addr *local)
{
	union tern_sockaddr name = { *local };
	int fd = socket(name.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret;

	if (fd < 0)
		return -errno;
	ret = bind(fd, &name.any, core->queues.link.name_len) ? -errno : 0;
	core->queues.link.rx_capacity_bytes = tern_inet_rx_capacity(fd);
	core->queues.link.rx_slots = 0;
	core->trial_fd = fd;
	close(fd);
	return ret;
}

static int create_endpoint(void *context, const struct tern_addr *local)
{
	struct tern_core *core = context;
	struct fi_info *info;
	int ret = uses_udp_socket(core) ? try_address(core, local) : 0;

	if (ret)
		return ret;
	info = fi_dupinfo(core->domain->info);
	if (!info)
		return -FI_ENOMEM;
	if (has_inet_names(core))
		memcpy(info->src_addr, local, core->queues.link.name_len);
	if (core->dscp)
		info->tx_attr->tclass = fi_tc_dscp_set(core->dscp);
	ret = fi_endpoint(core->domain->domain, info, &core->ep, NULL);
	if (ret)
		core->ep = NULL;
	fi_freeinfo(info);
	return ret;
}

static int open_endpoint(struct tern_core *core, const struct tern_addr *local)
{
	struct tern_addr name = { 0 };
	size_t len = sizeof(name);
	int ret;

	if (has_inet_names(core))
		ret = tern_inet_bind(&core->domain->base, local, create_endpoint, core);
	else if ((ret = create_endpoint(core, local)))
		tern_core_check(core->domain, "fi_endpoint", ret);
	if (!ret)
		ret = open_av_and_cqs(core);
	if (!ret)
		ret = CHECK(core, fi_ep_bind, core->ep, &core->av->fid, 0);
	if (!ret)
		ret = CHECK(core, fi_ep_bind, core->ep, &core->tx_cq->fid, FI_TRANSMIT);
	if (!ret)
		ret = CHECK(core, fi_ep_bind, core->ep, &core->rx_cq->fid, FI_RECV);
	if (!ret)
		ret = CHECK(core, fi_enable, core->ep);
	if (!ret)
		ret = CHECK(core, fi_getname, &core->ep->fid, &name, &len);
	if (!ret)
		ret = CHECK(core, tern_device_import, core->queues.device, &name, len,
			    &core->queues.link.name);
	return ret;
}

static int register_pool(struct tern_core *core)
{
	int mr_mode = core->domain->info->domain_attr->mr_mode, ret;
	void *pool = core->queues.tx.base;

	if (!(mr_mode & FI_MR_LOCAL))
		return 0;
	/* The pool's address serves as the key, which must be unique in the domain. */
	ret = CHECK(core, fi_mr_reg, core->domain->domain, pool, core->queues.pool_bytes,
		    FI_SEND | FI_RECV, 0, (uintptr_t)pool, 0, &core->mr, NULL);
	if (!ret && mr_mode & FI_MR_ENDPOINT) {
		ret = CHECK(core, fi_mr_bind, core->mr, &core->ep->fid, 0);
		if (!ret)
			ret = CHECK(core, fi_mr_enable, core->mr);
	}
	if (!ret)
		core->desc = fi_mr_desc(core->mr);
	return ret;
}

static void core_close(struct tern_link *link)
{
	struct tern_core *core = tern_core_of(link);

	tern_queues_drain(&core->queues);
	CLOSE(core->ep);
	CLOSE(core->mr);
	tern_queues_destroy(&core->queues);
	CLOSE(core->rx_cq);
	CLOSE(core->tx_cq);
	CLOSE(core->av);
	if (core->fd_kind == TERN_CORE_FD_TIMER)
		close(link->fd);
	free(core);
}

/* Closing the core's endpoint could change epoll sets that the parent shares. */
static void core_abandon(struct tern_link *link)
{
	struct tern_core *core = tern_core_of(link);

	if (uses_udp_socket(core))
		tern_inet_close_inherited(core->trial_fd, &link->name);
}

static const struct tern_link_ops core_ops = {
	.reserve = tern_queues_reserve,
	.send = tern_queues_send,
	.receive = tern_core_receive,
	.import = tern_queues_import,
	.forget = tern_queues_forget,
	.arm = tern_core_arm,
	.close = core_close,
	.abandon = core_abandon,
};

int tern_core_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		   struct tern_link **link)
{
	struct tern_core *core = calloc(1, sizeof(*core));
	int ret;

	if (!core)
		return -FI_ENOMEM;
	core->domain = tern_container_of(domain, struct tern_core_domain, base);
	core->dscp = dscp;
	core->queues.link.ops = &core_ops;
	core->uses_inject = is_udp_provider(core) &&
			    core->domain->info->tx_attr->inject_size >= domain->device.max_datagram;
	choose_slot_layout(core);

	ret = tern_queues_init(&core->queues, &domain->device, &tern_core_queues_ops);
	if (!ret)
		ret = open_endpoint(core, local);
	if (!ret)
		ret = register_pool(core);
	if (ret) {
		core_close(&core->queues.link);
		return ret;
	}
	tern_core_post_receives(core);
	*link = &core->queues.link;
	return 0;
}
