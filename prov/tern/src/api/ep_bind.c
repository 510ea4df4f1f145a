/* Binding address vectors, queues, counters and shared contexts to an endpoint. */
#include "api/ep.h"
#include "api/eq.h"
#include "api/sep.h"
#include "api/srx.h"
#include "api/stx.h"

static const uint64_t role_flags[TERN_COUNT_ROLES] = {
	[TERN_COUNT_SEND] = FI_SEND,
	[TERN_COUNT_RECV] = FI_RECV,
	[TERN_COUNT_READ] = FI_READ,
	[TERN_COUNT_WRITE] = FI_WRITE,
	[TERN_COUNT_REMOTE_READ] = FI_REMOTE_READ,
	[TERN_COUNT_REMOTE_WRITE] = FI_REMOTE_WRITE,
};

static int refuse(const char *reason)
{
	return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_ep_bind: %s\n", reason);
}

static int wrong_domain(void)
{
	return TERN_FAIL(FI_EDOMAIN, FI_LOG_EP_CTRL,
			 "fi_ep_bind: the object belongs to another domain\n");
}

static int bind_av(struct tern_ep *ep, struct tern_av *av)
{
	if (av->domain != ep->domain)
		return wrong_domain();
	/* Some programs bind it to each context as well. */
	if (ep->av)
		return ep->sep && ep->av == av ? 0 : refuse("an address vector is already bound");
	for (size_t i = 0; i < (ep->sep ? ep->sep->ep_count : 1); i++) {
		(ep->sep ? ep->sep->eps[i] : ep)->av = av;
		av->users++;
	}
	tern_srx_borrow_av(ep->sep ? ep->sep->eps[0] : ep);
	return 0;
}

static void bind_side(struct tern_ep_side *side, struct tern_cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->completion = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	cq->users++;
}

static int bind_cq(struct tern_ep *ep, uint8_t sides, struct tern_cq *cq, uint64_t flags)
{
	int ret = tern_check_flags("fi_ep_bind of a CQ", flags,
				   FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION);

	if (ret)
		return ret;
	if (cq->domain != ep->domain)
		return wrong_domain();
	flags &= ~((sides & TERN_TX_SIDE ? 0 : FI_TRANSMIT) | (sides & TERN_RX_SIDE ? 0 : FI_RECV));
	if (!(flags & (FI_TRANSMIT | FI_RECV)))
		return refuse("a completion queue needs FI_TRANSMIT or FI_RECV, for a side that "
			      "this has");
	if ((flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
		return refuse("that side already has a completion queue");
	if (flags & FI_TRANSMIT)
		bind_side(&ep->tx, cq, flags);
	if (flags & FI_RECV)
		bind_side(&ep->rx, cq, flags);
	return 0;
}

static int bind_cntr(struct tern_ep *ep, uint8_t sides, struct tern_cntr *cntr, uint64_t flags)
{
	uint64_t all = 0, own = 0, taken = 0;
	int ret;

	for (int role = 0; role < TERN_COUNT_ROLES; role++) {
		all |= role_flags[role];
		own |= sides & tern_side_of_role(role) ? role_flags[role] : 0;
		taken |= ep->counters[role] ? role_flags[role] : 0;
	}
	ret = tern_check_flags("fi_ep_bind of a counter", flags, all);
	if (ret)
		return ret;
	if (cntr->domain != ep->domain)
		return wrong_domain();
	if (flags && !(flags & own))
		return refuse("the context has none of those operations");
	flags &= own;
	if (flags & taken)
		return refuse("those operations already have a counter");
	if (ep->polled.engine && (ret = tern_ep_settle(ep, cntr)))
		return ret;
	for (int role = 0; role < TERN_COUNT_ROLES; role++) {
		if (flags & role_flags[role]) {
			ep->counters[role] = cntr;
			cntr->counter.users++;
			if (ep->polled.engine)
				tern_engine_set_counter(ep->polled.engine, role, &cntr->counter);
		}
	}
	return 0;
}

static int bind_stx(struct tern_ep *ep, uint8_t sides, struct tern_stx *stx)
{
	if (stx->domain != ep->domain)
		return wrong_domain();
	if (ep->has_stx || !(sides & TERN_TX_SIDE))
		return refuse("it has a transmit context already");
	ep->has_stx = true;
	return 0;
}

static int bind_srx(struct tern_ep_handle *handle, struct tern_srx *srx)
{
	struct tern_ep *ep = handle->ep;

	if (srx->ep.domain != ep->domain)
		return wrong_domain();
	if (ep->srx || !(handle->sides & TERN_RX_SIDE) || handle->fid.fid.fclass == FI_CLASS_RX_CTX)
		return refuse("it has a receive context already");
	ep->srx = srx;
	srx->ep.users++;
	tern_srx_borrow_av(ep);
	return 0;
}

/* Sandia OpenSHMEM binds its counters and a shared transmit context after fi_enable. */
static bool is_too_late(const struct tern_ep_handle *handle, size_t fclass)
{
	const struct tern_ep *ep = handle->ep;

	if (fclass == FI_CLASS_CNTR || fclass == FI_CLASS_STX_CTX)
		return false;
	/* An engine takes its inbox, and how to report that one's receives, when it opens. */
	if (fclass == FI_CLASS_SRX_CTX ||
	    (fclass == FI_CLASS_CQ && ep->srx && handle->sides & TERN_RX_SIDE))
		return ep->polled.engine;
	return ep->enabled_sides & handle->sides;
}

static int bind_any(struct tern_ep_handle *handle, struct fid *other, uint64_t flags)
{
	size_t fclass = other ? other->fclass : FI_CLASS_UNSPEC;
	struct tern_ep *ep = handle->ep;

	if (is_too_late(handle, fclass))
		return TERN_FAIL(FI_EOPBADSTATE, FI_LOG_EP_CTRL,
				 "fi_ep_bind: only a counter can be bound after fi_enable\n");
	switch (fclass) {
	case FI_CLASS_AV:
		return bind_av(ep, tern_av_of(other));
	case FI_CLASS_CQ:
		return bind_cq(ep, handle->sides, tern_cq_of(other), flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep, handle->sides, tern_cntr_of(other), flags);
	case FI_CLASS_EQ:
		return tern_eq_bind(&ep->eq, other);
	case FI_CLASS_STX_CTX:
		return bind_stx(ep, handle->sides, tern_stx_of(other));
	case FI_CLASS_SRX_CTX:
		return bind_srx(handle, tern_srx_of(other));
	default:
		return refuse("it takes an address vector, a queue, a counter or a shared context");
	}
}

int tern_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct tern_ep *ep = tern_ep_of(fid);
	int ret;

	tern_domain_lock(ep->domain);
	ret = bind_any(tern_ep_handle_of(fid), other, flags);
	tern_domain_unlock(ep->domain);
	return ret;
}

static void unbind_side(struct tern_ep_side *side)
{
	if (side->cq)
		side->cq->users--;
	*side = (struct tern_ep_side){ 0 };
}

void tern_ep_unbind_sides(struct tern_ep *ep, uint8_t sides)
{
	if (sides & TERN_RX_SIDE)
		unbind_side(&ep->rx);
	if (sides & TERN_TX_SIDE) {
		unbind_side(&ep->tx);
		ep->has_stx = false;
	}
	for (int role = 0; role < TERN_COUNT_ROLES; role++) {
		if (ep->counters[role] && sides & tern_side_of_role(role)) {
			ep->counters[role]->counter.users--;
			ep->counters[role] = NULL;
		}
	}
}

void tern_ep_unbind_all(struct tern_ep *ep)
{
	tern_srx_return_av(ep);
	if (ep->av)
		ep->av->users--;
	if (ep->srx)
		ep->srx->ep.users--;
	tern_ep_unbind_sides(ep, TERN_BOTH_SIDES);
	tern_eq_unbind(&ep->eq);
}
