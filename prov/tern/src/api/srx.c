#include "api/srx.h"

#include "api/post.h"

static bool look_up_nothing(const struct tern_directory *directory, fi_addr_t index,
			    struct tern_addr *addr)
{
	return false;
}

static const _Atomic uint32_t no_changes;

/* Until an endpoint brings its address vector. Nothing arrives meanwhile, to need the reverse. */
static const struct tern_directory empty_directory = { .lookup = look_up_nothing,
						       .changes = &no_changes };

ssize_t tern_srx_post(struct tern_srx *srx, const struct tern_request *request)
{
	struct tern_lane *lane;
	int ret;

	if (tern_unlikely(request->flags & FI_TRIGGER))
		return tern_check_flags("a receive on a shared context", FI_TRIGGER, 0);
	lane = tern_lane_lock_fast(&srx->ep.member);
	ret = tern_engine_recv(srx->inbox, request);
	tern_poller_run_tasks(&lane->poller);
	if (tern_unlikely(ret) && ret != -FI_EAGAIN)
		tern_post_explain(&srx->ep, request, -ret);
	tern_lock_release(&lane->lock);
	return ret;
}

/* For what ends with no message, such as a cancelled receive: its own CQ, or its first endpoint's.
 */
static void choose_queue(struct tern_srx *srx)
{
	struct tern_cq *cq = srx->ep.rx.cq;

	for (struct tern_list *node = srx->eps.next; !cq && node != &srx->eps; node = node->next)
		cq = tern_container_of(node, struct tern_ep, on_srx)->rx.cq;
	tern_engine_open_rx(srx->inbox, cq ? &cq->queue : NULL, srx->ep.caps);
}

int tern_srx_check(const struct tern_srx *srx, const struct tern_ep *ep)
{
	if (!srx->ep.av || srx->ep.av == ep->av)
		return 0;
	return TERN_FAIL(
		FI_EINVAL, FI_LOG_EP_CTRL,
		"fi_enable: endpoints that share a receive context need one address vector\n");
}

void tern_srx_borrow_av(struct tern_ep *ep)
{
	struct tern_srx *srx = ep->srx;

	if (!srx || !ep->av || ep->lends_av || (srx->ep.av && srx->ep.av != ep->av))
		return;
	ep->lends_av = true;
	if (srx->av_lenders++)
		return;
	srx->ep.av = ep->av;
	tern_engine_set_directory(srx->inbox, ep->av->directory, &ep->av->user_ids);
}

void tern_srx_return_av(struct tern_ep *ep)
{
	if (!ep->lends_av || --ep->srx->av_lenders)
		return;
	ep->srx->ep.av = NULL;
	tern_engine_set_directory(ep->srx->inbox, &empty_directory, NULL);
}

void tern_srx_add(struct tern_srx *srx, struct tern_ep *ep)
{
	tern_srx_borrow_av(ep);
	tern_list_append(&srx->eps, &ep->on_srx);
	choose_queue(srx);
}

void tern_srx_shut_down(struct tern_srx *srx, struct tern_ep *ep)
{
	tern_list_remove(&ep->on_srx);
	choose_queue(srx);
	tern_engine_shutdown(ep->polled.engine);
}

/* Needs the domain's lock. */
static int bind_cq(struct tern_srx *srx, struct tern_cq *cq)
{
	struct tern_lane_member *members[] = { &srx->ep.member, &cq->wait.member };
	int ret;

	if (srx->ep.rx.cq)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_ep_bind: it already has a completion queue\n");
	ret = tern_lanes_unite(&cq->domain->lanes, members, TERN_COUNT_OF(members), false);
	if (ret)
		return ret;
	srx->ep.rx.cq = cq;
	cq->users++;
	choose_queue(srx);
	return 0;
}

static int srx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct tern_domain *domain = tern_ep_of(fid)->domain;
	int ret = tern_check_flags("fi_ep_bind of a CQ", flags, FI_RECV | FI_SELECTIVE_COMPLETION);

	if (ret)
		return ret;
	if (!other || other->fclass != FI_CLASS_CQ || tern_cq_of(other)->domain != domain)
		return TERN_FAIL(
			FI_EINVAL, FI_LOG_EP_CTRL,
			"fi_ep_bind: a shared receive context takes only a CQ of its domain\n");
	tern_domain_lock(domain);
	ret = bind_cq(tern_srx_of(fid), tern_cq_of(other));
	tern_domain_unlock(domain);
	return ret;
}

static int srx_control(struct fid *fid, int command, void *arg)
{
	if (command == FI_ALIAS)
		return tern_unsupported("an alias of a shared context");
	return command == FI_ENABLE ? 0 : tern_ep_handle_control(fid, command, arg);
}

static void srx_destroy(struct fid *fid)
{
	struct tern_srx *srx = tern_srx_of(fid);

	if (srx->inbox)
		tern_engine_free(srx->inbox);
	tern_ep_unbind_sides(&srx->ep, TERN_RX_SIDE);
	tern_lane_leave(&srx->ep.member);
	free(srx);
}

static int srx_close(struct fid *fid)
{
	struct tern_ep *ep = tern_ep_of(fid);

	return tern_domain_close_child(ep->domain, fid, &ep->users, srx_destroy);
}

static struct fi_ops fid_ops = TERN_FID_OPS(srx_close, srx_bind, srx_control, tern_no_ops_open);

static void on_moved(struct tern_lane_member *member, struct tern_lane *from)
{
	struct tern_srx *srx = tern_container_of(member, struct tern_srx, ep.member);

	if (srx->inbox)
		tern_engine_move(srx->inbox, &tern_lane_of(member)->state);
}

/* It is anchored at once, since its receives come from a lane's pools. Needs the domain's lock. */
static int open_inbox(struct tern_srx *srx)
{
	struct tern_lane_member *member = &srx->ep.member;
	struct tern_engine_config config = {
		.channels = &srx->book.channels,
		.seed = tern_random(NULL),
		.directory = &empty_directory,
		.caps = srx->ep.caps,
		.min_multi_recv = srx->ep.min_multi_recv,
	};
	int ret;

	tern_list_init(&srx->eps);
	tern_address_book_init(&srx->book, config.seed);
	tern_lane_enter(tern_domain_first_lane(srx->ep.domain), member, on_moved);
	ret = tern_lanes_unite(&srx->ep.domain->lanes, &member, 1, false);
	config.domain = &tern_lane_of(member)->state;
	return ret ? ret : tern_engine_open(&config, &srx->inbox);
}

int tern_srx_open(struct fid_domain *domain_fid, struct fi_rx_attr *attr, struct fid_ep **fid,
		  void *context)
{
	struct tern_domain *domain = tern_domain_of(domain_fid);
	struct fi_info info = { .caps = attr && attr->caps ? 0 : domain->caps, .rx_attr = attr };
	const char *unmet = tern_profile_unmet(domain->fabric->fid.api_version, &info);
	struct tern_srx *srx;
	int ret;

	if (!fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_srx_context: the result is NULL\n");
	if (unmet)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_srx_context: %s cannot be met\n",
				 unmet);
	srx = calloc(1, sizeof(*srx));
	if (!srx)
		return -FI_ENOMEM;
	srx->ep.domain = domain;
	tern_ep_init(&srx->ep, tern_profile_caps(&info), 0, attr ? attr->op_flags : 0);
	srx->ep.handle.sides = TERN_RX_SIDE;
	srx->ep.handle.fid.fid = (struct fid){ FI_CLASS_SRX_CTX, context, &fid_ops };

	tern_domain_lock(domain);
	ret = open_inbox(srx);
	if (ret) {
		srx_destroy(&srx->ep.handle.fid.fid);
	} else {
		domain->children++;
		*fid = &srx->ep.handle.fid;
	}
	tern_domain_unlock(domain);
	return ret;
}
