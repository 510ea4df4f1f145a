/* Enabling an endpoint: its link, transport and engine. */
#include "api/ep.h"

#include "api/explain.h"
#include "api/sep.h"
#include "api/srx.h"
#include "api/stats_record.h"
#include "util/clock.h"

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
	uint64_t contexts = tern_min(UINT64_C(1) << directory->context_bits, TERN_CONTEXTS_LIMIT);
	struct tern_addr first = *addr;

	/* It may be a context of a listed endpoint. A wrong guess only saves it some pings. */
	while (directory->reverse(directory, &first) == FI_ADDR_NOTAVAIL)
		if (!--contexts || !directory->shift || !directory->shift(&first, -1))
			return false;
	return true;
}

int tern_ep_not_enabled(void)
{
	return TERN_FAIL(FI_EOPBADSTATE, FI_LOG_EP_CTRL, "the endpoint is not enabled\n");
}

int tern_ep_open_link_at(struct tern_ep *ep, const struct tern_addr *local)
{
	struct tern_link *link;
	int ret = tern_link_open(ep->domain->link_domain, local, ep->dscp, &link);

	if (ret)
		return ret;
	if (!link->uncancellable)
		tern_link_guard_install(&ep->link_guard, link, &tern_lane_of(&ep->member)->lock);
	ep->polled.link = link;
	return 0;
}

int tern_ep_open_link(struct tern_ep *ep)
{
	if (ep->polled.link)
		return 0;
	return ep->sep ? tern_sep_open_links(ep->sep) : tern_ep_open_link_at(ep, &ep->local);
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

static int check_bindings(const struct tern_ep *ep, uint8_t sides)
{
	bool has_cq_or_counter =
		(sides & TERN_TX_SIDE && ep->tx.cq) || (sides & TERN_RX_SIDE && ep->rx.cq);
	uint64_t completing =
		(sides & TERN_TX_SIDE ? ep->tx_caps & (FI_SEND | FI_READ | FI_WRITE) : 0) |
		(sides & TERN_RX_SIDE ? ep->rx_caps & FI_RECV : 0);

	for (int role = 0; role < TERN_COUNT_ROLES; role++)
		has_cq_or_counter |= ep->counters[role] && sides & tern_side_of_role(role);
	if (!ep->av)
		return TERN_FAIL(FI_ENOAV, FI_LOG_EP_CTRL,
				 "fi_enable: no address vector is bound\n");
	if (!has_cq_or_counter && completing)
		return TERN_FAIL(FI_ENOCQ, FI_LOG_EP_CTRL,
				 "fi_enable: no completion queue or counter is bound\n");
	return 0;
}

void tern_ep_close_engine(struct tern_ep *ep)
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
		.context_index = ep->context_index,
		.peer_timeout_ns = domain->settings.peer_timeout_ns,
		.idle_timeout_ns = domain->settings.idle_timeout_ns,
		.linger_ns = domain->settings.linger_ns,
	};
	struct tern_engine_config config = {
		.seed = tern_random(NULL),
		.domain = &tern_lane_of(&ep->member)->state,
		.directory = ep->av->directory,
		.user_ids = &ep->av->user_ids,
		.inbox = ep->srx ? ep->srx->inbox : NULL,
		.reports_all_receives = ep->srx && ep->rx.completion,
		.holds_remote_access = !ep->only_transmits,
		.unexpected_limit_bytes = domain->settings.unexpected_limit_bytes,
		.min_multi_recv = ep->min_multi_recv,
		.on_death = on_death,
		.on_work = on_work,
		.context = ep,
	};
	int ret = tern_key_configure(key, &domain->settings, &transport_config);

	if (ret)
		return ret;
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
		tern_ep_close_engine(ep);
	else if (ep->srx)
		tern_srx_add(ep->srx, ep);
	return ret;
}

static struct tern_completion_queue *queue_of(const struct tern_ep_side *side)
{
	return side->cq ? &side->cq->queue : NULL;
}

/* Needs the domain's lock. */
static int enable(struct tern_ep *ep, uint8_t sides)
{
	int ret;

	sides &= ~ep->enabled_sides;
	if (!sides)
		return 0;
	/* Shared receives are matched as soon as there is an engine. */
	if (ep->srx)
		sides |= TERN_RX_SIDE;
	ret = check_bindings(ep, sides);
	if (!ret && ep->srx)
		ret = tern_srx_check(ep->srx, ep);
	if (!ret)
		ret = tern_ep_open_link(ep);
	if (!ret)
		ret = tern_ep_settle(ep, NULL);
	if (!ret && !ep->polled.engine) {
		tern_stats_origin_init(&ep->origin);
		ret = open_engine(ep);
	}
	if (ret)
		return ret;
	if (sides & TERN_TX_SIDE)
		tern_engine_open_tx(ep->polled.engine, queue_of(&ep->tx));
	if (sides & TERN_RX_SIDE)
		tern_engine_open_rx(ep->polled.engine, queue_of(&ep->rx), ep->rx_caps);
	ep->enabled_sides |= sides;
	return 0;
}

int tern_ep_control(struct fid *fid, int command, void *arg)
{
	struct tern_ep *ep = tern_ep_of(fid);
	uint8_t sides = tern_ep_handle_of(fid)->sides;
	int ret;

	if (command != FI_ENABLE)
		return tern_ep_handle_control(fid, command, arg);
	tern_domain_lock(ep->domain);
	ret = sides ? enable(ep, sides) : tern_ep_open_link(ep);
	tern_domain_unlock(ep->domain);
	if (!ret && sides)
		tern_monitor_add(ep);
	return ret;
}

void tern_ep_close_side(struct tern_ep *ep, enum tern_sides side)
{
	if (ep->polled.engine) {
		(side == TERN_TX_SIDE ? tern_engine_close_tx
				      : tern_engine_close_rx)(ep->polled.engine);
		tern_poller_mark_pending(tern_ep_poller(ep), &ep->polled);
		/* The program may be about to exit, while peers still wait for its delayed acks. */
		tern_poller_send_acks(tern_ep_poller(ep));
	}
	ep->enabled_sides &= ~side;
	tern_ep_unbind_sides(ep, side);
}
