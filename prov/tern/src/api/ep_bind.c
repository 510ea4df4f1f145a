/* Binding address vectors, queues and counters to an endpoint. */
#include "api/ep.h"
#include "api/eq.h"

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
	if (ep->av)
		return refuse("an address vector is already bound");
	ep->av = av;
	av->users++;
	return 0;
}

static void bind_side(struct tern_ep_side *side, struct tern_cq *cq, uint64_t flags)
{
	side->cq = cq;
	side->completion = flags & FI_SELECTIVE_COMPLETION ? 0 : FI_COMPLETION;
	cq->users++;
}

static int bind_cq(struct tern_ep *ep, struct tern_cq *cq, uint64_t flags)
{
	int ret = tern_check_flags("fi_ep_bind of a CQ", flags,
				   FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION);

	if (ret)
		return ret;
	if (cq->domain != ep->domain)
		return wrong_domain();
	if (!(flags & (FI_TRANSMIT | FI_RECV)))
		return refuse("a completion queue needs FI_TRANSMIT or FI_RECV");
	if ((flags & FI_TRANSMIT && ep->tx.cq) || (flags & FI_RECV && ep->rx.cq))
		return refuse("that side already has a completion queue");
	if (flags & FI_TRANSMIT)
		bind_side(&ep->tx, cq, flags);
	if (flags & FI_RECV)
		bind_side(&ep->rx, cq, flags);
	return 0;
}

static int bind_cntr(struct tern_ep *ep, struct tern_cntr *cntr, uint64_t flags)
{
	uint64_t all = 0, taken = 0;
	int ret;

	for (int role = 0; role < TERN_COUNT_ROLES; role++) {
		all |= role_flags[role];
		taken |= ep->counters[role] ? role_flags[role] : 0;
	}
	ret = tern_check_flags("fi_ep_bind of a counter", flags, all);
	if (ret)
		return ret;
	if (cntr->domain != ep->domain)
		return wrong_domain();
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

static int bind_any(struct tern_ep *ep, struct fid *other, uint64_t flags)
{
	size_t fclass = other ? other->fclass : FI_CLASS_UNSPEC;

	/* Sandia OpenSHMEM binds its counters after fi_enable. */
	if (ep->polled.engine && fclass != FI_CLASS_CNTR)
		return TERN_FAIL(FI_EOPBADSTATE, FI_LOG_EP_CTRL,
				 "fi_ep_bind: only a counter can be bound after fi_enable\n");
	switch (fclass) {
	case FI_CLASS_AV:
		return bind_av(ep, tern_av_of(other));
	case FI_CLASS_CQ:
		return bind_cq(ep, tern_cq_of(other), flags);
	case FI_CLASS_CNTR:
		return bind_cntr(ep, tern_cntr_of(other), flags);
	case FI_CLASS_EQ:
		return tern_eq_bind(&ep->eq, other);
	default:
		return refuse("it takes an address vector, a queue or a counter");
	}
}

int tern_ep_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct tern_ep *ep = tern_ep_of(fid);
	int ret;

	tern_domain_lock(ep->domain);
	ret = bind_any(ep, other, flags);
	tern_domain_unlock(ep->domain);
	return ret;
}

void tern_ep_unbind_all(struct tern_ep *ep)
{
	if (ep->av)
		ep->av->users--;
	if (ep->tx.cq)
		ep->tx.cq->users--;
	if (ep->rx.cq)
		ep->rx.cq->users--;
	for (int role = 0; role < TERN_COUNT_ROLES; role++)
		if (ep->counters[role])
			ep->counters[role]->counter.users--;
	tern_eq_unbind(&ep->eq);
}
