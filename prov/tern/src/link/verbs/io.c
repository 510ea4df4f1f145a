/* Moving datagrams through the queue pair, and bringing it back after an error. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "link/ib_name.h"
#include "link/verbs/verbs.h"
#include "util/log.h"

#define HOP_LIMIT 64
#define SUBNET_PREFIX_BYTES 8

/*
 * Within an InfiniBand subnet no header carries the traffic class. Its top three bits are what
 * switches take for the priority on Ethernet.
 */
static uint8_t service_level(const struct tern_verbs *verbs, const union tern_ib_name *peer)
{
	int chosen = verbs->domain->base.settings.service_level;

	if (chosen >= 0)
		return chosen;
	return peer->service_level ? peer->service_level : verbs->traffic_class >> 5;
}

static bool create_handle(struct tern_routes *routes, struct tern_route *route)
{
	struct tern_verbs *verbs = tern_container_of(routes, struct tern_verbs, queues.routes);
	const struct tern_device *device = verbs->queues.device;
	union tern_ib_name name = { route->addr }, ours = { device->addr };
	struct ibv_ah_attr attr = {
		.grh.sgid_index = device->private[TERN_VERBS_GID_INDEX],
		.grh.hop_limit = HOP_LIMIT,
		.grh.traffic_class = verbs->traffic_class,
		.dlid = name.lid,
		.sl = service_level(verbs, &name),
		.is_global = device->private[TERN_VERBS_ALWAYS_GLOBAL] ||
			     (!IN6_IS_ADDR_UNSPECIFIED(&name.gid) &&
			      memcmp(&name.gid, &ours.gid, SUBNET_PREFIX_BYTES) != 0),
		.port_num = device->private[TERN_VERBS_PORT_NUMBER],
	};
	char text[TERN_DEVICE_NAME_MAX];
	int error;

	memcpy(&attr.grh.dgid, &name.gid, sizeof(name.gid));
	error = attr.is_global
			? tern_neighbours_find(&verbs->domain->neighbours, verbs->domain->pd, &attr)
			: 0;
	if (error == EINPROGRESS)
		return false;
	if (!error) {
		route->handle = (uintptr_t)ibv_create_ah(verbs->domain->pd, &attr);
		if (route->handle)
			return true;
		error = errno;
	}
	tern_device_format(device, &name, text, sizeof(text));
	TERN_WARN_SPARSE(FI_LOG_AV, "%s has no route to %s: %s\n", device->domain_name, text,
			 strerror(error));
	return false;
}

static struct ibv_ah *handle_of(const struct tern_route *route)
{
	return (struct ibv_ah *)(uintptr_t)route->handle;
}

static void destroy_handle(struct tern_routes *routes, struct tern_route *route)
{
	ibv_destroy_ah(handle_of(route));
}

static void mark_broken(struct tern_verbs *verbs, const char *cause)
{
	if (!verbs->broken)
		TERN_WARN_SPARSE(FI_LOG_EP_DATA, "resetting the queue pair on %s: %s\n",
				 verbs->queues.device->domain_name, cause);
	verbs->broken = true;
	verbs->queues.link.recovery_ns = tern_max(verbs->next_reset_ns, 1);
}

static void complete_sends_before(struct tern_queues *queues, uint64_t end, bool lost)
{
	while (queues->tx_completed < end)
		tern_queues_complete(queues, queues->tx_completed % queues->tx.count, lost);
}

static void build_send_request(const struct tern_verbs *verbs, uint64_t number,
			       struct ibv_send_wr *request, struct ibv_sge *sge)
{
	const struct tern_queues *queues = &verbs->queues;
	uint32_t slot = number % queues->tx.count;
	const struct tern_queues_send *send = &queues->sends[slot];
	union tern_ib_name name = { send->route->addr };

	*sge = (struct ibv_sge){
		.addr = (uintptr_t)tern_queues_slot(&queues->tx, slot),
		.length = send->len,
		.lkey = verbs->mr->lkey,
	};
	*request = (struct ibv_send_wr){
		.wr_id = number,
		.next = request + 1,
		.sg_list = sge,
		.num_sge = send->len > 0,
		.opcode = IBV_WR_SEND,
		.send_flags = (send->len <= verbs->max_inline ? IBV_SEND_INLINE : 0) |
			      ((number + 1) % verbs->signal_every ? 0 : IBV_SEND_SIGNALED),
		.wr.ud = { handle_of(send->route), name.qpn, TERN_VERBS_QKEY },
	};
}

/* While the queue pair is broken, sends count as posted. Its reset completes them as lost. */
static void post_sends(struct tern_queues *queues)
{
	struct tern_verbs *verbs = tern_verbs_of(&queues->link);
	struct ibv_send_wr requests[TERN_QUEUES_BATCH], *bad_request = requests;
	struct ibv_sge sges[TERN_QUEUES_BATCH];
	uint32_t count = tern_min(queues->tx_queued - queues->tx_posted, TERN_QUEUES_BATCH);
	int error = 0;

	for (uint32_t i = 0; i < count; i++)
		build_send_request(verbs, queues->tx_posted + i, &requests[i], &sges[i]);
	requests[count - 1].next = NULL;
	if (!verbs->broken)
		error = ibv_post_send(verbs->qp, requests, &bad_request);
	/* Drivers disagree on the sign. */
	if (abs(error) == ENOMEM)
		count = bad_request - requests;
	else if (error)
		mark_broken(verbs, strerror(abs(error)));
	queues->tx_posted += count;
}

/* Sends complete in order, so a completion also stands for the unsignalled ones before it. */
static void poll_sends(struct tern_queues *queues)
{
	struct tern_verbs *verbs = tern_verbs_of(&queues->link);
	struct ibv_wc completions[TERN_QUEUES_BATCH];
	int count = verbs->broken ? 0 : ibv_poll_cq(verbs->tx_cq, TERN_QUEUES_BATCH, completions);

	if (count < 0)
		mark_broken(verbs, "its send completions cannot be read");
	for (int i = 0; i < count && !verbs->broken; i++) {
		if (completions[i].status == IBV_WC_SUCCESS)
			complete_sends_before(queues, completions[i].wr_id + 1, false);
		else
			mark_broken(verbs, ibv_wc_status_str(completions[i].status));
	}
}

const struct tern_queues_ops tern_verbs_queues_ops = {
	.routes = { .create = create_handle, .destroy = destroy_handle },
	.post = post_sends,
	.poll_sends = poll_sends,
};

static void post_receives(struct tern_verbs *verbs)
{
	struct tern_queues *queues = &verbs->queues;
	struct ibv_recv_wr requests[TERN_QUEUES_BATCH], *bad_request;
	struct ibv_sge sges[TERN_QUEUES_BATCH];

	while (queues->rx_idle_count && !verbs->broken) {
		uint32_t count = tern_min(queues->rx_idle_count, TERN_QUEUES_BATCH);

		for (uint32_t i = 0; i < count; i++) {
			uint32_t slot = queues->rx_idle[--queues->rx_idle_count];

			sges[i] = (struct ibv_sge){
				.addr = (uintptr_t)tern_queues_slot(&queues->rx, slot),
				.length = queues->rx.stride,
				.lkey = verbs->mr->lkey,
			};
			requests[i] = (struct ibv_recv_wr){
				.wr_id = slot,
				.next = i + 1 < count ? &requests[i + 1] : NULL,
				.sg_list = &sges[i],
				.num_sge = 1,
			};
		}
		if (ibv_post_recv(verbs->qp, requests, &bad_request))
			mark_broken(verbs, "it takes no receives");
	}
}

static bool set_qp_state(struct tern_verbs *verbs, enum ibv_qp_state state, int mask)
{
	const struct tern_device *device = verbs->queues.device;
	struct ibv_qp_attr attr = {
		.qp_state = state,
		.qkey = TERN_VERBS_QKEY,
		.pkey_index = device->private[TERN_VERBS_PKEY_INDEX],
		.port_num = device->private[TERN_VERBS_PORT_NUMBER],
	};

	errno = ibv_modify_qp(verbs->qp, &attr, IBV_QP_STATE | mask);
	return !errno;
}

static void discard_completions(struct tern_verbs *verbs, struct ibv_cq *cq)
{
	while (ibv_poll_cq(cq, TERN_QUEUES_BATCH, verbs->polled) > 0)
		;
	verbs->polled_count = 0;
}

bool tern_verbs_start(struct tern_verbs *verbs)
{
	if (!set_qp_state(verbs, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) ||
	    !set_qp_state(verbs, IBV_QPS_RTR, 0) ||
	    !set_qp_state(verbs, IBV_QPS_RTS, IBV_QP_SQ_PSN))
		return false;
	verbs->broken = false;
	verbs->queues.link.recovery_ns = 0;
	tern_queues_reclaim_receives(&verbs->queues);
	post_receives(verbs);
	return !verbs->broken;
}

/* Only after an error: irdma takes a move to RESET for one to ERROR, from which none returns. */
static void restart(struct tern_verbs *verbs)
{
	bool stopped = set_qp_state(verbs, IBV_QPS_RESET, 0);

	/* Free the slots even if the reset failed, so that the transport can send and time out. */
	complete_sends_before(&verbs->queues, verbs->queues.tx_posted, true);
	if (!stopped)
		return;
	discard_completions(verbs, verbs->tx_cq);
	discard_completions(verbs, verbs->rx_cq);
	tern_verbs_start(verbs);
}

static void poll_receives(struct tern_verbs *verbs)
{
	if (verbs->polled_count || verbs->broken)
		return;
	verbs->polled_count = ibv_poll_cq(verbs->rx_cq, TERN_QUEUES_BATCH, verbs->polled);
	if (verbs->polled_count < 0) {
		verbs->polled_count = 0;
		mark_broken(verbs, "its receive completions cannot be read");
	}
}

void tern_verbs_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch)
{
	struct tern_verbs *verbs = tern_verbs_of(link);
	bool polled_earlier;

	*batch = (struct tern_rx_batch){ .items = verbs->queues.items };
	if (tern_unlikely(verbs->broken) && now_ns >= verbs->next_reset_ns) {
		link->recovery_ns = verbs->next_reset_ns = now_ns + TERN_QUEUES_RECOVERY_NS;
		restart(verbs);
	}
	tern_queues_progress(&verbs->queues, now_ns);
	post_receives(verbs);

	polled_earlier = verbs->polled_count;
	poll_receives(verbs);
	for (int i = 0; i < verbs->polled_count; i++) {
		const struct ibv_wc *completion = &verbs->polled[i];

		if (tern_likely(completion->status == IBV_WC_SUCCESS))
			tern_queues_deliver(&verbs->queues, completion->wr_id, completion->byte_len,
					    batch);
		else
			mark_broken(verbs, ibv_wc_status_str(completion->status));
	}
	batch->drained = !polled_earlier && verbs->polled_count < TERN_QUEUES_BATCH;
	verbs->polled_count = 0;
}

bool tern_verbs_arm(struct tern_link *link)
{
	struct tern_verbs *verbs = tern_verbs_of(link);
	struct epoll_event event;
	struct ibv_cq *cq;
	void *context;

	if (epoll_wait(link->fd, &event, 1, 0) > 0)
		while (!ibv_get_cq_event(verbs->channel, &cq, &context))
			ibv_ack_cq_events(cq, 1);
	/* Notification covers only later completions, so poll once more after requesting it. */
	if (ibv_req_notify_cq(verbs->rx_cq, 0))
		mark_broken(verbs, "it cannot be waited on");
	poll_receives(verbs);
	return !verbs->polled_count;
}
