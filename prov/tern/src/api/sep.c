#include "api/sep.h"

#include "api/stats.h"
#include "util/compat.h"

/* How many first ports to try, where others have taken one of those that follow. */
#define FIRST_PORT_TRIES 100

bool tern_sep_has_run(const struct tern_sep *sep)
{
	for (size_t i = 0; i < sep->ep_count; i++)
		if (sep->eps[i]->polled.engine)
			return true;
	return false;
}

/* The first link is open. last_port is the highest that may be used. */
static int open_further_links(struct tern_sep *sep, struct tern_addr local, uint32_t last_port)
{
	int ret = tern_device_port(&local) + sep->ep_count - 1 > last_port ? -FI_EADDRINUSE : 0;

	for (size_t i = 1; !ret && i < sep->ep_count; i++) {
		tern_device_shift_port(&local, 1);
		ret = tern_ep_open_link_at(sep->eps[i], &local);
	}
	for (size_t i = 0; ret && i < sep->ep_count; i++)
		tern_ep_close_link(sep->eps[i]);
	return ret;
}

int tern_sep_open_links(struct tern_sep *sep)
{
	struct tern_ep *first = sep->eps[0];
	uint16_t range_end = first->domain->settings.link.port_max;
	bool named = sep->ep_count > 1 && tern_device_port(&first->local);
	int ret = -FI_EADDRINUSE;

	for (int i = 0; ret == -FI_EADDRINUSE && i < (named ? 1 : FIRST_PORT_TRIES); i++) {
		ret = tern_ep_open_link_at(first, &first->local);
		if (ret || sep->ep_count == 1)
			return ret;
		ret = open_further_links(sep, named ? first->local : first->polled.link->name,
					 named || !range_end ? UINT16_MAX : range_end);
	}
	if (ret == -FI_EADDRINUSE)
		TERN_WARN(FI_LOG_EP_CTRL,
			  "the scalable endpoint finds no %zu free ports in a row\n",
			  sep->ep_count);
	return ret;
}

static void context_destroy(struct fid *fid)
{
	struct tern_ep_handle *handle = tern_ep_handle_of(fid);
	struct tern_ep *ep = handle->ep;

	tern_ep_close_side(ep, handle->sides);
	ep->sep->open_sides[ep->context_index] &= ~handle->sides;
	ep->sep->open_contexts--;
	free(handle);
}

static int context_close(struct fid *fid)
{
	struct tern_ep_handle *handle = tern_ep_handle_of(fid);

	return tern_domain_close_child(handle->ep->domain, fid, &handle->aliases, context_destroy);
}

static struct fi_ops context_ops =
	TERN_FID_OPS(context_close, tern_ep_bind, tern_ep_control, tern_stats_open);

/* A link keeps the traffic class that it opened with. Needs the domain's lock. */
static void choose_tclass(struct tern_ep *ep, const struct fi_tx_attr *attr)
{
	if (ep->polled.link)
		return;
	ep->tclass = attr && attr->tclass ? attr->tclass : ep->sep->tclass;
	ep->dscp = tern_ep_dscp_of(ep->tclass, &ep->domain->settings);
}

/* False if the context is open already. */
static bool take_side(struct tern_ep *ep, enum tern_sides side, const struct fi_info *attrs)
{
	uint8_t *open_sides = &ep->sep->open_sides[ep->context_index];
	bool vacant;

	tern_domain_lock(ep->domain);
	vacant = !(*open_sides & side);
	if (vacant) {
		*open_sides |= side;
		ep->sep->open_contexts++;
		ep->domain->children++;
		tern_ep_set_caps(ep, side, attrs->caps);
		if (side == TERN_TX_SIDE)
			choose_tclass(ep, attrs->tx_attr);
	}
	tern_domain_unlock(ep->domain);
	return vacant;
}

static int refuse(const char *reason)
{
	return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "cannot open the context: %s\n", reason);
}

/* The name of an attribute that the context cannot have, or else NULL with attrs->caps set. */
static const char *unmet_attr(const struct tern_ep *ep, struct fi_info *attrs)
{
	const struct fi_tx_attr *tx = attrs->tx_attr;
	const struct fi_rx_attr *rx = attrs->rx_attr;

	attrs->caps = ep->caps;
	if (tx && !tern_profile_narrow(&attrs->caps, tx->caps, true))
		return "tx_attr->caps";
	if (rx && !tern_profile_narrow(&attrs->caps, rx->caps, false))
		return "rx_attr->caps";
	if (tx && tern_ep_dscp_of(tx->tclass, &ep->domain->settings) < 0)
		return "tx_attr->tclass";
	return tern_profile_unmet(ep->domain->fabric->fid.api_version, attrs);
}

/* attrs has the context's tx_attr or rx_attr, if it was given one. */
static int open_context(struct fid_ep *parent, int index, enum tern_sides side,
			struct fi_info attrs, struct fid_ep **fid, void *context)
{
	struct tern_sep *sep = tern_ep_of(&parent->fid)->sep;
	struct tern_ep_handle *handle;
	struct tern_ep *ep;
	const char *unmet;

	if (parent->fid.fclass != FI_CLASS_SEP || !fid)
		return refuse("it needs a scalable endpoint, and a place for the result");
	if (index < 0 || (size_t)index >= (side == TERN_TX_SIDE ? sep->tx_count : sep->rx_count))
		return refuse("the endpoint has none with this index");
	ep = sep->eps[index];
	unmet = unmet_attr(ep, &attrs);
	if (unmet)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "the context's %s cannot be met\n",
				 unmet);
	handle = malloc(sizeof(*handle));
	if (!handle)
		return -FI_ENOMEM;
	if (!take_side(ep, side, &attrs)) {
		free(handle);
		return TERN_FAIL(FI_EBUSY, FI_LOG_EP_CTRL, "context %d is open already\n", index);
	}
	*handle = (struct tern_ep_handle){
		.fid = *parent,
		.ep = ep,
		.tx_op_flags = attrs.tx_attr ? attrs.tx_attr->op_flags : sep->handle.tx_op_flags,
		.rx_op_flags = attrs.rx_attr ? attrs.rx_attr->op_flags : sep->handle.rx_op_flags,
		.sides = side,
	};
	handle->fid.fid = (struct fid){ side == TERN_TX_SIDE ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX,
					context, &context_ops };
	*fid = &handle->fid;
	return 0;
}

int tern_tx_context_open(struct fid_ep *sep, int index, struct fi_tx_attr *attr,
			 struct fid_ep **fid, void *context)
{
	uint32_t api_version = tern_ep_of(&sep->fid)->domain->fabric->fid.api_version;
	/* The struct of an older program ends sooner. */
	size_t size =
		api_version < TERN_API_TCLASS ? offsetof(struct fi_tx_attr, tclass) : sizeof(*attr);
	struct fi_tx_attr own = { 0 };
	const struct tern_ep *ep;
	int ret;

	if (attr)
		memcpy(&own, attr, size);
	ret = open_context(sep, index, TERN_TX_SIDE,
			   (struct fi_info){ .tx_attr = attr ? &own : NULL }, fid, context);
	if (ret || !attr)
		return ret;
	ep = tern_ep_of(&(*fid)->fid);
	own = tern_profile_tx_attr(ep->tx_caps, &own);
	own.tclass = ep->tclass;
	memcpy(attr, &own, size);
	return 0;
}

int tern_rx_context_open(struct fid_ep *sep, int index, struct fi_rx_attr *attr,
			 struct fid_ep **fid, void *context)
{
	int ret = open_context(sep, index, TERN_RX_SIDE, (struct fi_info){ .rx_attr = attr }, fid,
			       context);
	const struct tern_ep *ep;

	if (ret || !attr)
		return ret;
	ep = tern_ep_of(&(*fid)->fid);
	*attr = tern_profile_rx_attr(ep->rx_caps, attr, &ep->domain->settings);
	return 0;
}

static int sep_close(struct fid *fid)
{
	struct tern_sep *sep = tern_ep_of(fid)->sep;
	struct tern_domain *domain = sep->eps[0]->domain;
	bool inherited = tern_fabric_inherited(domain->fabric), in_use = false;

	if (!inherited) {
		tern_domain_lock(domain);
		in_use = sep->open_contexts || sep->handle.aliases;
		tern_domain_unlock(domain);
	}
	if (in_use)
		return TERN_FAIL(FI_EBUSY, FI_LOG_EP_CTRL,
				 "the scalable endpoint still has a context or an alias\n");
	tern_ep_close_all(sep->eps, sep->ep_count);
	if (!inherited)
		free(sep);
	return 0;
}

static struct fi_ops sep_ops =
	TERN_FID_OPS(sep_close, tern_ep_bind, tern_ep_control, tern_stats_open);

static int add_endpoints(struct tern_sep *sep, struct tern_domain *domain,
			 const struct fi_info *info)
{
	size_t count = tern_max(tern_max(sep->tx_count, sep->rx_count), 1);

	for (; sep->ep_count < count; sep->ep_count++) {
		struct tern_ep **ep = &sep->eps[sep->ep_count];
		int ret = tern_ep_new(domain, info, NULL, ep);

		if (ret) {
			tern_ep_close_all(sep->eps, sep->ep_count);
			return ret;
		}
		(*ep)->sep = sep;
		(*ep)->context_index = sep->ep_count;
		(*ep)->only_transmits = sep->ep_count >= tern_max(sep->rx_count, 1);
	}
	return 0;
}

int tern_sep_open(struct fid_domain *domain_fid, struct fi_info *info, struct fid_ep **fid,
		  void *context)
{
	struct tern_domain *domain = tern_domain_of(domain_fid);
	const struct tern_ep_handle *first;
	struct tern_sep *sep;
	const char *unmet;
	int ret;

	if (!info || !info->ep_attr || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_scalable_ep: an argument is NULL\n");
	unmet = tern_profile_unmet_contexts(&domain->device, info);
	if (unmet)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_scalable_ep: the fi_info's %s cannot be met\n", unmet);
	sep = calloc(1, sizeof(*sep));
	if (!sep)
		return -FI_ENOMEM;
	sep->tx_count = tern_profile_own_contexts(info->ep_attr->tx_ctx_cnt);
	sep->rx_count = tern_profile_own_contexts(info->ep_attr->rx_ctx_cnt);
	ret = add_endpoints(sep, domain, info);
	if (ret) {
		free(sep);
		return ret;
	}
	first = &sep->eps[0]->handle;
	sep->tclass = first->ep->tclass;
	sep->handle = (struct tern_ep_handle){
		.fid = first->fid,
		.ep = first->ep,
		.tx_op_flags = first->tx_op_flags,
		.rx_op_flags = first->rx_op_flags,
		.sides = (sep->tx_count ? 0 : TERN_TX_SIDE) | (sep->rx_count ? 0 : TERN_RX_SIDE),
	};
	sep->handle.fid.fid = (struct fid){ FI_CLASS_SEP, context, &sep_ops };
	*fid = &sep->handle.fid;
	return 0;
}
