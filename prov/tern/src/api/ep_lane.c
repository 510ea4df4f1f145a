/* Which lane an endpoint runs in. */
#include "api/srx.h"

static void on_moved(struct tern_lane_member *member, struct tern_lane *from)
{
	struct tern_ep *ep = tern_container_of(member, struct tern_ep, member);
	struct tern_lane *to = tern_lane_of(member);

	ep->link_guard.lock = &to->lock;
	if (!ep->polled.engine)
		return;
	tern_poller_remove(&from->poller, &ep->polled);
	tern_engine_move(ep->polled.engine, &to->state);
	tern_poller_add(&to->poller, &ep->polled); /* room has been reserved */
	tern_poller_note_work(&to->poller, &ep->polled);
}

void tern_ep_enter_lane(struct tern_ep *ep)
{
	tern_lane_enter(tern_domain_first_lane(ep->domain), &ep->member, on_moved);
}

/* Whether it may touch counters that are not bound to it. Those are in the first lane. */
static bool needs_first_lane(const struct tern_ep *ep)
{
	return ep->caps & FI_TRIGGER || (ep->domain->counts_regions && ep->caps & FI_REMOTE_WRITE);
}

int tern_ep_settle(struct tern_ep *ep, struct tern_cntr *more)
{
	struct tern_lane_member *members[TERN_COUNT_ROLES + 5] = { &ep->member };
	size_t count = 1;

	if (ep->tx.cq)
		members[count++] = &ep->tx.cq->wait.member;
	if (ep->rx.cq)
		members[count++] = &ep->rx.cq->wait.member;
	for (int role = 0; role < TERN_COUNT_ROLES; role++)
		if (ep->counters[role])
			members[count++] = &ep->counters[role]->wait.member;
	if (ep->srx)
		members[count++] = &ep->srx->ep.member;
	if (more)
		members[count++] = &more->wait.member;
	return tern_lanes_unite(&ep->domain->lanes, members, count, needs_first_lane(ep));
}

static struct tern_ep *find_misplaced(struct tern_lane *lane)
{
	tern_list_for_each(node, &lane->poller.all) {
		struct tern_ep *ep = tern_container_of(node, struct tern_ep, polled.all);

		if (needs_first_lane(ep))
			return ep;
	}
	return NULL;
}

int tern_ep_share_counter(struct tern_cntr *cntr)
{
	struct tern_lanes *lanes = &cntr->domain->lanes;
	int ret = tern_cntr_anchor_in_first_lane(cntr);

	cntr->domain->counts_regions = true;
	for (uint32_t i = 1; !ret && i < lanes->count; i++) {
		struct tern_ep *ep = find_misplaced(lanes->all[i]);

		if (ep)
			ret = tern_ep_settle(ep, NULL);
	}
	return ret;
}
