/* Opening, enabling and closing an endpoint. */
#include "api/ep.h"

#include "api/explain.h"
#include "api/post.h"
#include "api/stats.h"
#include "api/stats_file.h"
#include "util/clock.h"

#define MIN_MULTI_RECV_DEFAULT 64

/* How often fi_close checks on its engine: no wakeup comes if another thread's round drains it. */
#define CLOSE_CHECK_NS TERN_MS

static uint64_t now_ns(void *unused)
{
	return tern_clock_ns();
}

static void on_death(void *context, const struct tern_cause *cause)
{
	const struct tern_ep *ep = context;
	struct tern_lane *lane = tern_lane_of(&ep->member);
	uint64_t next_warning = ep->domain->next_warning[cause->kind];
	char text[TERN_ERR_DATA_MAX];

	lane->last_death = *cause;
	tern_lock_defer_cancel(&lane->lock);
	if (!fi_log_ready(&tern_provider, FI_LOG_WARN, FI_LOG_EP_CTRL, &next_warning))
		return;
	ep->domain->next_warning[cause->kind] = next_warning;
	tern_explain(&ep->domain->device, cause, text, sizeof(text));
	TERN_WARN(FI_LOG_EP_CTRL, "%s\n", text);
}

static void on_work(void *context)
{
	struct tern_ep *ep = context;

	tern_poller_note_work(tern_ep_poller(ep), &ep->polled);
}

static void on_forgotten(void *context, const struct tern_peer_stats *stats)
{
	struct tern_ep *ep = context;

	tern_closed_peers_add(&ep->closed_peers, stats);
}

static bool is_listed(void *context, const struct tern_addr *addr)
{
	const struct tern_directory *directory = ((struct tern_ep *)context)->av->directory;

	return directory->reverse(directory, addr) != FI_ADDR_NOTAVAIL;
}

int tern_ep_not_enabled(void)
{
	return TERN_FAIL(FI_EOPBADSTATE, FI_LOG_EP_CTRL, "the endpoint is not enabled\n");
}

int tern_ep_open_link(struct tern_ep *ep)
{
	struct tern_link *link;
	int ret;

	if (ep->polled.link)
		return 0;
	ret = tern_link_open(ep->domain->link_domain, &ep->local, ep->dscp, &link);
	if (ret)
		return ret;
	if (!link->uncancellable)
		tern_link_guard_install(&ep->link_guard, link, &tern_lane_of(&ep->member)->lock);
	ep->polled.link = link;
	return 0;
}

void tern_ep_close_link(struct tern_ep *ep)
{
	if (ep->polled.link)
		ep->polled.link->ops->close(ep->polled.link);
	ep->polled.link = NULL;
}

int tern_ep_set_local(struct tern_ep *ep, const void *name, size_t len)
{
	const struct tern_device *device = &ep->domain->device;
	struct tern_addr local;
	int ret = tern_name_localise(device, ep->domain->string_names, name, len, &local);

	if (ret)
		return TERN_FAIL(-ret, FI_LOG_EP_CTRL,
				 "the endpoint's name is no address of domain %s\n",
				 device->domain_name);
	ep->local = local;
	return 0;
}

static int check_bindings(const struct tern_ep *ep)
{
	bool has_cq_or_counter = ep->tx.cq || ep->rx.cq;

	for (int role = 0; role < TERN_COUNT_ROLES; role++)
		has_cq_or_counter |= ep->counters[role] != NULL;
	if (!ep->av)
		return TERN_FAIL(FI_ENOAV, FI_LOG_EP_CTRL,
				 "fi_enable: no address vector is bound\n");
	if (!has_cq_or_counter && ep->caps & (FI_SEND | FI_RECV | FI_READ | FI_WRITE))
		return TERN_FAIL(FI_ENOCQ, FI_LOG_EP_CTRL,
				 "fi_enable: no completion queue or counter is bound\n");
	return 0;
}

static void close_engine(struct tern_ep *ep)
{
	if (ep->polled.engine)
		tern_engine_free(ep->polled.engine);
	if (ep->shm)
		tern_local_close(ep->shm);
	tern_transport_close(ep->transport);
	ep->shm = NULL;
	ep->polled.engine = NULL;
	ep->transport = NULL;
}

/* The transport's channels, through shared memory where that is wanted and can be had. */
static struct tern_channel_set *open_channels(struct tern_ep *ep)
{
	const struct tern_settings *settings = &ep->domain->settings;
	struct tern_local_config config = {
		.random = tern_random,
		.peer_timeout_ns = settings->peer_timeout_ns,
		.single_copy = settings->single_copy,
		.has_thread = settings->progress_thread,
	};

	if (settings->shm)
		ep->shm = tern_local_open(&config, ep->transport);
	return ep->shm ? tern_local_channels(ep->shm) : tern_transport_channels(ep->transport);
}

static int open_engine(struct tern_ep *ep)
{
	struct tern_domain *domain = ep->domain;
	const struct tern_key *key = ep->key.len ? &ep->key : &domain->key;
	struct tern_transport_config transport_config = {
		.link = ep->polled.link,
		.now_ns = now_ns,
		.random = tern_random,
		.on_forgotten =
			domain->settings.stats_format == TERN_STATS_NONE ? NULL : on_forgotten,
		.is_listed = is_listed,
		.context = ep,
		.keepalive_ns = domain->settings.keepalive_ns,
		.keepalive_to_all = domain->settings.keepalive_to_all,
		.paths = domain->settings.paths,
		.peer_timeout_ns = domain->settings.peer_timeout_ns,
		.idle_timeout_ns = domain->settings.idle_timeout_ns,
		.linger_ns = domain->settings.linger_ns,
		.key = key->bytes,
		.key_len = key->len,
	};
	struct tern_engine_config config = {
		.seed = tern_random(NULL),
		.domain = &tern_lane_of(&ep->member)->state,
		.directory = ep->av->directory,
		.user_ids = &ep->av->user_ids,
		.caps = ep->caps,
		.tx_queue = ep->tx.cq ? &ep->tx.cq->queue : NULL,
		.rx_queue = ep->rx.cq ? &ep->rx.cq->queue : NULL,
		.unexpected_limit_bytes = domain->settings.unexpected_limit_bytes,
		.min_multi_recv = ep->min_multi_recv,
		.on_death = on_death,
		.on_work = on_work,
		.context = ep,
	};
	int ret;

	for (int role = 0; role < TERN_COUNT_ROLES; role++)
		config.counters[role] = ep->counters[role] ? &ep->counters[role]->counter : NULL;
	ep->transport = tern_transport_open(&transport_config);
	if (!ep->transport)
		return -FI_ENOMEM;
	config.channels = ep->polled.channels = open_channels(ep);
	ret = tern_engine_open(&config, &ep->polled.engine);
	if (!ret)
		ret = tern_poller_add(tern_ep_poller(ep), &ep->polled);
	if (ret)
		close_engine(ep);
	return ret;
}

/* Needs the domain's lock. */
static int enable(struct tern_ep *ep)
{
	int ret;

	if (ep->polled.engine)
		return 0;
	tern_stats_origin_init(&ep->origin);
	ret = check_bindings(ep);
	if (!ret)
		ret = tern_ep_open_link(ep);
	if (!ret)
		ret = tern_ep_settle(ep, NULL);
	return ret ? ret : open_engine(ep);
}

int tern_ep_control(struct fid *fid, int command, void *arg)
{
	struct tern_ep *ep = tern_ep_of(fid);
	int ret;

	if (command != FI_ENABLE)
		return tern_ep_handle_control(fid, command, arg);
	tern_domain_lock(ep->domain);
	ret = enable(ep);
	tern_domain_unlock(ep->domain);
	if (!ret)
		tern_monitor_add(ep);
	return ret;
}

static bool drained(void *engine)
{
	return tern_engine_closed(engine);
}

/*
 * Waits until the engine has delivered what it must. This drives the whole lane and releases its
 * lock between rounds, because the peers may be endpoints of the same domain.
 */
static void drain(struct tern_ep *ep)
{
	struct tern_wait_obj wait;

	tern_engine_shutdown(ep->polled.engine);
	tern_poller_mark_pending(tern_ep_poller(ep), &ep->polled);
	tern_wait_obj_init(&wait, false, NULL, NULL);
	tern_wait_obj_enter(&wait, tern_lane_of(&ep->member));
	/*
	 * If no descriptor can be opened to sleep on, the wait fails at once and this loop polls.
	 */
	while (tern_wait_obj_until(&wait, drained, ep->polled.engine,
				   tern_clock_ns() + CLOSE_CHECK_NS)) {
		tern_lane_unlock(&ep->member);
		tern_lane_lock_fairly(&ep->member);
	}
	tern_wait_obj_fini(&wait);
}

static void ep_destroy(struct fid *fid)
{
	struct tern_ep *ep = tern_ep_of(fid);

	tern_ep_close_link(ep);
	tern_ep_unbind_all(ep);
	tern_lane_leave(&ep->member);
	tern_key_clear(&ep->key);
	free(ep->groups);
	tern_closed_peers_free(&ep->closed_peers);
	free(ep);
}

static int check_unused(struct tern_ep *ep)
{
	size_t users;

	tern_domain_lock(ep->domain);
	users = ep->users;
	tern_domain_unlock(ep->domain);
	return users ? TERN_FAIL(FI_EBUSY, FI_LOG_EP_CTRL,
				 "the endpoint still has an alias or a group\n")
		     : 0;
}

static int ep_close(struct fid *fid)
{
	struct tern_ep *ep = tern_ep_of(fid);
	struct tern_domain *domain = ep->domain;
	const struct tern_settings *settings = &domain->settings;
	struct tern_stats_record record = { 0 };
	bool recorded;
	int cancel_state, ret;

	cancel_state = tern_cancel_disable();
	if (tern_fabric_inherited(domain->fabric)) {
		if (ep->polled.link && ep->polled.link->ops->abandon)
			ep->polled.link->ops->abandon(ep->polled.link);
		tern_cancel_restore(cancel_state);
		return 0;
	}
	ret = check_unused(ep);
	if (ret) {
		tern_cancel_restore(cancel_state);
		return ret;
	}
	tern_monitor_remove(ep);
	/* Draining forgets the peers, and adds to the totals. */
	recorded = ep->polled.engine && settings->stats_format != TERN_STATS_NONE &&
		   tern_stats_record_take(&record, ep, TERN_NEVER);
	tern_lane_lock(&ep->member);
	if (ep->polled.engine) {
		drain(ep);
		if (recorded)
			tern_stats_record_update(&record, ep);
		tern_poller_remove(tern_ep_poller(ep), &ep->polled);
		close_engine(ep);
	}
	tern_lane_unlock(&ep->member);
	if (recorded) {
		record.final = 1;
		tern_stats_file_append(&record, settings->stats_format, settings->stats_path);
		tern_stats_record_free(&record);
	}
	ret = tern_domain_close_child(domain, fid, NULL, ep_destroy);
	tern_cancel_restore(cancel_state);
	return ret;
}

/* The DSCP for a traffic class, after RFC 4594. -1 if libfabric defines no such class. */
static int dscp_of(uint32_t tclass, const struct tern_settings *settings)
{
	switch (tclass) {
	case FI_TC_UNSPEC:
		return settings->dscp;
	case FI_TC_BEST_EFFORT:
		return 0;
	case FI_TC_SCAVENGER:
		return 8; /* CS1 */
	case FI_TC_BULK_DATA:
		return 10; /* AF11 */
	case FI_TC_LOW_LATENCY:
		return 18; /* AF21 */
	case FI_TC_DEDICATED_ACCESS:
		return 46; /* EF */
	case FI_TC_NETWORK_CTRL:
		return 48; /* CS6 */
	default:
		return (tclass & ~TERN_DSCP_MAX) == FI_TC_DSCP ? fi_tc_dscp_get(tclass) : -1;
	}
}

static int configure(struct tern_ep *ep, const struct fi_info *info)
{
	const struct tern_domain *domain = ep->domain;
	const char *unmet = tern_profile_unmet(domain->fabric->fid.api_version, info);
	uint32_t tclass =
		info->tx_attr && info->tx_attr->tclass ? info->tx_attr->tclass : domain->tclass;
	int dscp = dscp_of(tclass, &domain->settings), ret;

	if (unmet || dscp < 0)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_endpoint: the fi_info's %s cannot be met\n",
				 unmet ? unmet : "tclass");
	ep->dscp = dscp;
	ep->caps = tern_profile_caps(info);
	ep->tagged_rx_flags =
		TERN_RX_OP_FLAGS & ~(ep->caps & TERN_TAGGED_MULTI_RECV ? 0 : FI_MULTI_RECV);
	ep->handle.tx_op_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
	ep->handle.rx_op_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
	ep->min_multi_recv = MIN_MULTI_RECV_DEFAULT;
	ep->local = domain->device.addr;
	ret = info->src_addr ? tern_ep_set_local(ep, info->src_addr, info->src_addrlen) : 0;
	if (ret || !info->ep_attr)
		return ret;
	return tern_key_copy(&ep->key, info->ep_attr->auth_key, info->ep_attr->auth_key_size);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(ep_close, tern_ep_bind, tern_ep_control, tern_stats_open);

int tern_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		 void *context)
{
	struct tern_ep *ep;
	int ret;

	if (!info || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_endpoint: an argument is NULL\n");
	ep = calloc(1, sizeof(*ep));
	if (!ep)
		return -FI_ENOMEM;
	ep->domain = tern_domain_of(domain);
	ret = configure(ep, info);
	if (ret) {
		free(ep);
		return ret;
	}
	ep->handle.ep = ep;
	ep->handle.fid = (struct fid_ep){
		.fid = { FI_CLASS_EP, context, &fid_ops },
		.ops = &tern_ep_ops,
		.cm = &tern_cm_ops,
		.msg = &tern_msg_ops,
		.rma = &tern_rma_ops,
		.tagged = &tern_tagged_ops,
		.atomic = &tern_atomic_ops,
		.collective = &tern_collective_ops,
	};
	tern_domain_lock(ep->domain);
	ep->domain->children++;
	tern_ep_enter_lane(ep);
	tern_domain_unlock(ep->domain);
	*fid = &ep->handle.fid;
	return 0;
}
