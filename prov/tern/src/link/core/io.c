/* Moving datagrams through the core provider's endpoint. */
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/timerfd.h>

#include "link/core/core.h"
#include "util/log.h"

/* How often a sleeping endpoint polls a core that has no descriptor to wait on. */
#define POLL_INTERVAL_NS TERN_MS

static struct tern_core *core_of_routes(struct tern_routes *routes)
{
	return tern_container_of(routes, struct tern_core, queues.routes);
}

static bool insert_address(struct tern_routes *routes, struct tern_route *route)
{
	struct tern_core *core = core_of_routes(routes);
	char name[TERN_DEVICE_NAME_MAX];
	fi_addr_t handle;

	if (fi_av_insert(core->av, &route->addr, 1, &handle, 0, NULL) == 1) {
		route->handle = handle;
		return true;
	}
	tern_device_format(core->queues.device, &route->addr, name, sizeof(name));
	TERN_WARN_SPARSE(FI_LOG_AV, "%s has no route to %s\n", core->queues.device->domain_name,
			 name);
	return false;
}

static void remove_address(struct tern_routes *routes, struct tern_route *route)
{
	fi_addr_t handle = route->handle;

	fi_av_remove(core_of_routes(routes)->av, &handle, 1, 0);
}

static ssize_t post_send(struct tern_core *core, uint32_t slot, uint64_t flags)
{
	struct tern_queues *queues = &core->queues;
	struct iovec iov = {
		.iov_base = tern_queues_slot(&queues->tx, slot),
		.iov_len = queues->tx.prefix + queues->sends[slot].len,
	};
	struct fi_msg message = {
		.msg_iov = &iov,
		.desc = &core->desc,
		.iov_count = 1,
		.addr = queues->sends[slot].route->handle,
		.context = &core->tx_contexts[slot],
	};

	if (core->uses_inject)
		return fi_inject(core->ep, iov.iov_base, iov.iov_len, message.addr);
	return fi_sendmsg(core->ep, &message, FI_COMPLETION | flags);
}

static void post_sends(struct tern_queues *queues)
{
	struct tern_core *core = tern_core_of(&queues->link);

	while (queues->tx_posted != queues->tx_queued) {
		uint32_t slot = queues->tx_posted % queues->tx.count;
		bool last = queues->tx_posted + 1 == queues->tx_queued;
		ssize_t ret = post_send(core, slot, last ? 0 : FI_MORE);

		if (ret == -FI_EAGAIN || ret == -FI_EINTR)
			return;
		queues->tx_posted++;
		if (tern_unlikely(ret))
			TERN_WARN_SPARSE(FI_LOG_EP_DATA, "%s refuses a send: %s\n",
					 queues->device->domain_name, fi_strerror(-ret));
		if (ret || core->uses_inject)
			tern_queues_complete(queues, slot, ret != 0);
	}
}

/* Reads an error completion. Returns its operation's context, or NULL. */
static struct fi_context2 *read_error(struct tern_core *core, struct fid_cq *cq)
{
	struct fi_cq_err_entry error = { 0 };

	if (fi_cq_readerr(cq, &error, 0) != 1)
		return NULL;
	TERN_WARN_SPARSE(FI_LOG_EP_DATA, "%s failed a %s: %s\n", core->queues.device->domain_name,
			 cq == core->tx_cq ? "send" : "receive", fi_strerror(error.err));
	return error.op_context;
}

static void poll_sends(struct tern_queues *queues)
{
	struct tern_core *core = tern_core_of(&queues->link);
	struct fi_cq_msg_entry entries[TERN_QUEUES_BATCH];
	struct fi_context2 *context;

	while (queues->tx_completed != queues->tx_posted) {
		ssize_t count = fi_cq_read(core->tx_cq, entries, TERN_QUEUES_BATCH);

		if (count == -FI_EAVAIL && (context = read_error(core, core->tx_cq)))
			tern_queues_complete(queues, context - core->tx_contexts, true);
		else if (count <= 0)
			return;
		for (ssize_t i = 0; i < count; i++) {
			context = entries[i].op_context;
			tern_queues_complete(queues, context - core->tx_contexts, false);
		}
	}
}

const struct tern_queues_ops tern_core_queues_ops = {
	.routes = { .create = insert_address, .destroy = remove_address },
	.post = post_sends,
	.poll_sends = poll_sends,
};

void tern_core_post_receives(struct tern_core *core)
{
	struct tern_queues *queues = &core->queues;

	for (; queues->rx_idle_count; queues->rx_idle_count--) {
		uint32_t slot = queues->rx_idle[queues->rx_idle_count - 1];

		if (fi_recv(core->ep, tern_queues_slot(&queues->rx, slot), queues->rx.stride,
			    core->desc, FI_ADDR_UNSPEC, &core->rx_contexts[slot])) {
			queues->link.backlogged = true;
			return;
		}
	}
}

/* One read of the CQ. A failed receive becomes an empty datagram, which the transport counts. */
static void read_receives(struct tern_core *core, uint32_t limit, struct tern_rx_batch *batch)
{
	struct fi_cq_msg_entry entries[TERN_QUEUES_BATCH];
	ssize_t count = fi_cq_read(core->rx_cq, entries, limit - batch->count);
	struct fi_context2 *context;

	if (count == -FI_EAVAIL && (context = read_error(core, core->rx_cq))) {
		tern_queues_deliver(&core->queues, context - core->rx_contexts, 0, batch);
		core->failed_receives++;
	} else if (count <= 0) {
		batch->drained = true;
	} else {
		core->failed_receives = 0;
	}
	for (ssize_t i = 0; i < count; i++) {
		context = entries[i].op_context;
		tern_queues_deliver(&core->queues, context - core->rx_contexts, entries[i].len,
				    batch);
	}
}

/*
 * A broken core fails each receive as soon as it is posted. Once all have failed, wait before
 * reposting, or the endpoint could never sleep.
 */
static void repost_receives(struct tern_core *core, uint64_t now_ns)
{
	struct tern_link *link = &core->queues.link;

	if (tern_unlikely(core->failed_receives >= core->queues.rx.count)) {
		core->failed_receives = 0;
		link->recovery_ns = now_ns + TERN_QUEUES_RECOVERY_NS;
	}
	if (now_ns < link->recovery_ns)
		return;
	link->recovery_ns = 0;
	tern_core_post_receives(core);
}

void tern_core_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch)
{
	struct tern_core *core = tern_core_of(link);
	/* Leave half of the slots posted, for what arrives while the caller has the rest. */
	uint32_t limit = tern_min(TERN_QUEUES_BATCH, core->queues.rx.count / 2);

	*batch = (struct tern_rx_batch){ .items = core->queues.items };
	tern_queues_progress(&core->queues, now_ns);
	repost_receives(core, now_ns);
	core->timer_armed = false;
	/*
	 * Each read may be a system call. For latency, a small datagram that arrives at an empty
	 * queue is returned at once, without the read that would find the queue empty again.
	 */
	do
		read_receives(core, limit, batch);
	while (!batch->drained && batch->count < limit &&
	       !(core->was_drained && batch->items[0].len < TERN_DATAGRAM_MIN));
	core->was_drained = batch->drained;
}

bool tern_core_arm(struct tern_link *link)
{
	struct tern_core *core = tern_core_of(link);
	struct itimerspec interval = { .it_value.tv_nsec = POLL_INTERVAL_NS };
	struct fid *cq = &core->rx_cq->fid;

	/* A core may progress sends only while its send CQ is read, which wakes nobody. */
	if (core->queues.tx_completed != core->queues.tx_posted) {
		core->queues.ops->poll_sends(&core->queues);
		link->backlogged |= core->queues.tx_completed != core->queues.tx_posted;
	}
	/* A datagram stays on the socket until a read of the receive CQ returns it. */
	if (core->fd_kind == TERN_CORE_FD_SOCKET)
		return true;
	if (core->fd_kind == TERN_CORE_FD_CQ)
		return fi_trywait(core->domain->fabric, &cq, 1) != -FI_EAGAIN;
	/* This runs at every post, so restarting the timer would keep it from ever firing. */
	if (!core->timer_armed)
		core->timer_armed = !timerfd_settime(link->fd, 0, &interval, NULL);
	return core->timer_armed;
}
