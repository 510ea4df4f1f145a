/* Making an endpoint from an fi_info. */
#include "api/post.h"
#include "api/stats.h"

#define MIN_MULTI_RECV_DEFAULT 64

int tern_ep_dscp_of(uint32_t tclass, const struct tern_settings *settings)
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

static struct fi_ops fid_ops =
	TERN_FID_OPS(tern_ep_close, tern_ep_bind, tern_ep_control, tern_stats_open);

void tern_ep_set_caps(struct tern_ep *ep, uint8_t sides, uint64_t caps)
{
	if (sides & TERN_TX_SIDE)
		ep->tx_caps = caps;
	if (sides & TERN_RX_SIDE) {
		ep->rx_caps = caps;
		ep->tagged_rx_flags =
			TERN_RX_OP_FLAGS & ~(caps & TERN_TAGGED_MULTI_RECV ? 0 : FI_MULTI_RECV);
	}
}

void tern_ep_init(struct tern_ep *ep, uint64_t caps, uint64_t tx_op_flags, uint64_t rx_op_flags)
{
	ep->caps = caps;
	tern_ep_set_caps(ep, TERN_BOTH_SIDES, caps);
	ep->min_multi_recv = MIN_MULTI_RECV_DEFAULT;
	ep->handle.ep = ep;
	ep->handle.tx_op_flags = tx_op_flags;
	ep->handle.rx_op_flags = rx_op_flags;
	ep->handle.sides = TERN_BOTH_SIDES;
	ep->handle.fid = (struct fid_ep){
		.fid = { FI_CLASS_EP, NULL, &fid_ops },
		.ops = &tern_ep_ops,
		.cm = &tern_cm_ops,
		.msg = &tern_msg_ops,
		.rma = &tern_rma_ops,
		.tagged = &tern_tagged_ops,
		.atomic = &tern_atomic_ops,
		.collective = &tern_collective_ops,
	};
}

static int configure(struct tern_ep *ep, const struct fi_info *info)
{
	const struct tern_domain *domain = ep->domain;
	const char *unmet = tern_profile_unmet(domain->fabric->fid.api_version, info);
	uint32_t tclass =
		info->tx_attr && info->tx_attr->tclass ? info->tx_attr->tclass : domain->tclass;
	int dscp = tern_ep_dscp_of(tclass, &domain->settings), ret;

	if (unmet || dscp < 0)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_endpoint: the fi_info's %s cannot be met\n",
				 unmet ? unmet : "tclass");
	ep->tclass = tclass;
	ep->dscp = dscp;
	tern_ep_init(ep, tern_profile_caps(info), info->tx_attr ? info->tx_attr->op_flags : 0,
		     info->rx_attr ? info->rx_attr->op_flags : 0);
	ep->local = domain->device.addr;
	ret = info->src_addr ? tern_ep_set_local(ep, info->src_addr, info->src_addrlen) : 0;
	if (ret || !info->ep_attr)
		return ret;
	return tern_key_copy(&ep->key, info->ep_attr->auth_key, info->ep_attr->auth_key_size);
}

int tern_ep_new(struct tern_domain *domain, const struct fi_info *info, void *context,
		struct tern_ep **made)
{
	struct tern_ep *ep = calloc(1, sizeof(*ep));
	int ret;

	if (!ep)
		return -FI_ENOMEM;
	ep->domain = domain;
	ret = configure(ep, info);
	if (ret) {
		free(ep);
		return ret;
	}
	ep->handle.fid.fid.context = context;
	tern_domain_lock(domain);
	domain->children++;
	tern_ep_enter_lane(ep);
	tern_domain_unlock(domain);
	*made = ep;
	return 0;
}

int tern_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		 void *context)
{
	struct tern_ep *ep = NULL;
	int ret;

	if (!info || !fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_endpoint: an argument is NULL\n");
	if (info->ep_attr && (tern_profile_own_contexts(info->ep_attr->tx_ctx_cnt) > 1 ||
			      tern_profile_own_contexts(info->ep_attr->rx_ctx_cnt) > 1))
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL,
				 "fi_endpoint: several contexts need fi_scalable_ep\n");
	ret = tern_ep_new(tern_domain_of(domain), info, context, &ep);
	if (!ret)
		*fid = &ep->handle.fid;
	return ret;
}
