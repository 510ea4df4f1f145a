/* An endpoint's default flags, and aliases: further handles that differ only in those. */
#include "api/ep.h"
#include "api/stats.h"

/* The handle's flags for the side that flags names, or NULL, which is logged. */
static _Atomic uint64_t *side_of(struct tern_ep_handle *handle, const uint64_t *flags)
{
	uint64_t which = flags ? *flags & (FI_TRANSMIT | FI_RECV) : 0;

	if (which == FI_TRANSMIT || which == FI_RECV)
		return which == FI_RECV ? &handle->rx_op_flags : &handle->tx_op_flags;
	TERN_WARN(FI_LOG_EP_CTRL, "op_flags need one of FI_TRANSMIT and FI_RECV\n");
	return NULL;
}

static int set_op_flags(struct tern_ep_handle *handle, const uint64_t *flags)
{
	_Atomic uint64_t *side = side_of(handle, flags);
	uint64_t allowed;
	int ret;

	if (!side)
		return -FI_EINVAL;
	allowed = (*flags & FI_RECV ? TERN_RX_OP_FLAGS : TERN_TX_OP_FLAGS) &
		  (tern_ep_caps(handle->ep, *flags & FI_RECV ? TERN_RX_SIDE : TERN_TX_SIDE) |
		   ~FI_TRIGGER);
	ret = tern_check_flags("op_flags", *flags, allowed | FI_TRANSMIT | FI_RECV);
	if (!ret)
		*side = *flags & allowed;
	return ret;
}

static int get_op_flags(struct tern_ep_handle *handle, uint64_t *flags)
{
	_Atomic uint64_t *side = side_of(handle, flags);

	if (!side)
		return -FI_EINVAL;
	*flags = *side;
	return 0;
}

static void alias_destroy(struct fid *fid)
{
	tern_ep_handle_of(fid)->original->aliases--;
	free(tern_ep_handle_of(fid));
}

static int alias_close(struct fid *fid)
{
	return tern_domain_close_child(tern_ep_of(fid)->domain, fid, NULL, alias_destroy);
}

static struct fi_ops fid_ops =
	TERN_FID_OPS(alias_close, tern_ep_bind, tern_ep_control, tern_stats_open);

static int open_alias(struct tern_ep_handle *parent, const struct fi_alias *attr)
{
	struct tern_ep *ep = parent->ep;
	struct tern_ep_handle *alias;
	int ret;

	if (!attr || !attr->fid)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_ep_alias: an argument is NULL\n");
	alias = malloc(sizeof(*alias));
	if (!alias)
		return -FI_ENOMEM;
	*alias = (struct tern_ep_handle){
		.fid = parent->fid,
		.ep = ep,
		.tx_op_flags = parent->tx_op_flags,
		.rx_op_flags = parent->rx_op_flags,
		.sides = parent->sides,
		.original = parent->original ? parent->original : parent,
	};
	alias->fid.fid.ops = &fid_ops;
	ret = set_op_flags(alias, &attr->flags);
	if (ret) {
		free(alias);
		return ret;
	}
	tern_domain_lock(ep->domain);
	alias->original->aliases++;
	ep->domain->children++;
	tern_domain_unlock(ep->domain);
	*attr->fid = &alias->fid.fid;
	return 0;
}

int tern_ep_handle_control(struct fid *fid, int command, void *arg)
{
	switch (command) {
	case FI_GETOPSFLAG:
		return get_op_flags(tern_ep_handle_of(fid), arg);
	case FI_SETOPSFLAG:
		return set_op_flags(tern_ep_handle_of(fid), arg);
	case FI_ALIAS:
		return open_alias(tern_ep_handle_of(fid), arg);
	default:
		return tern_no_control(fid, command, arg);
	}
}
