/* Closing endpoints, once they have delivered what they must. */
#include "api/srx.h"
#include "api/stats_file.h"
#include "util/clock.h"

/* How often fi_close checks on its engine: no wakeup comes if another thread's round drains it. */
#define CLOSE_CHECK_NS TERN_MS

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
	users = ep->users + ep->handle.aliases;
	tern_domain_unlock(ep->domain);
	return users ? TERN_FAIL(FI_EBUSY, FI_LOG_EP_CTRL,
				 "the endpoint still has an alias or a group\n")
		     : 0;
}

static void start_closing(struct tern_ep *ep)
{
	tern_monitor_remove(ep);
	if (!ep->polled.engine)
		return;
	/* Draining forgets the peers, and adds to the totals. */
	if (ep->domain->settings.stats_format != TERN_STATS_NONE)
		ep->final_record = calloc(1, sizeof(*ep->final_record));
	if (ep->final_record && !tern_stats_record_take(ep->final_record, ep, TERN_NEVER)) {
		free(ep->final_record);
		ep->final_record = NULL;
	}
	tern_lane_lock(&ep->member);
	if (ep->srx)
		tern_srx_shut_down(ep->srx, ep);
	else
		tern_engine_shutdown(ep->polled.engine);
	tern_poller_mark_pending(tern_ep_poller(ep), &ep->polled);
	tern_lane_unlock(&ep->member);
}

static void finish_closing(struct tern_ep *ep)
{
	const struct tern_settings *settings = &ep->domain->settings;
	struct tern_stats_record *record = ep->final_record;

	tern_lane_lock(&ep->member);
	if (ep->polled.engine) {
		drain(ep);
		if (record)
			tern_stats_record_update(record, ep);
		tern_poller_remove(tern_ep_poller(ep), &ep->polled);
		tern_ep_close_engine(ep);
	}
	tern_lane_unlock(&ep->member);
	if (record) {
		record->final = 1;
		tern_stats_file_append(record, settings->stats_format, settings->stats_path);
		tern_stats_record_free(record);
		free(record);
	}
	tern_domain_close_child(ep->domain, &ep->handle.fid.fid, NULL, ep_destroy);
}

void tern_ep_close_all(struct tern_ep *const *eps, size_t count)
{
	int cancel_state = tern_cancel_disable();

	if (count && tern_fabric_inherited(eps[0]->domain->fabric)) {
		for (size_t i = 0; i < count; i++) {
			struct tern_link *link = eps[i]->polled.link;

			if (link && link->ops->abandon)
				link->ops->abandon(link);
		}
	} else {
		for (size_t i = 0; i < count; i++)
			start_closing(eps[i]);
		for (size_t i = 0; i < count; i++)
			finish_closing(eps[i]);
	}
	tern_cancel_restore(cancel_state);
}

int tern_ep_close(struct fid *fid)
{
	struct tern_ep *ep = tern_ep_of(fid);
	int ret = tern_fabric_inherited(ep->domain->fabric) ? 0 : check_unused(ep);

	if (!ret)
		tern_ep_close_all(&ep, 1);
	return ret;
}
