/* An endpoint's control calls: its name, its options, and cancelling. */
#include "api/join.h"
#include "api/sep.h"
#include "api/srx.h"
#include "util/compat.h"

TERN_UNSUPPORTED(ssize_t, rx_size_left, struct fid_ep *ep)
TERN_UNSUPPORTED(ssize_t, tx_size_left, struct fid_ep *ep)
TERN_UNSUPPORTED(int, getpeer, struct fid_ep *ep, void *addr, size_t *addrlen)
TERN_UNSUPPORTED(int, connect, struct fid_ep *ep, const void *addr, const void *param,
		 size_t paramlen)
TERN_UNSUPPORTED(int, listen, struct fid_pep *pep)
TERN_UNSUPPORTED(int, accept, struct fid_ep *ep, const void *param, size_t paramlen)
TERN_UNSUPPORTED(int, reject, struct fid_pep *pep, fid_t handle, const void *param, size_t paramlen)
TERN_UNSUPPORTED(int, shutdown, struct fid_ep *ep, uint64_t flags)

static ssize_t ep_cancel(struct fid *fid, void *context)
{
	struct tern_ep *ep = tern_ep_of(fid);
	int ret = 0;

	tern_lane_lock(&ep->member);
	if (fid->fclass == FI_CLASS_SRX_CTX) {
		ret = tern_engine_cancel(tern_srx_of(fid)->inbox, context);
		tern_poller_run_tasks(tern_ep_poller(ep));
	} else if (ep->polled.engine) {
		ret = tern_engine_cancel(ep->polled.engine, context);
		tern_poller_mark_pending(tern_ep_poller(ep), &ep->polled);
	} else {
		ret = tern_ep_not_enabled();
	}
	tern_lane_unlock(&ep->member);
	return ret;
}

/* Clients try many options to see which exist, so this is no warning. */
static int unknown_option(int level, int option)
{
	TERN_INFO(FI_LOG_EP_CTRL, "option %d of level %d is not supported\n", option, level);
	return -FI_ENOPROTOOPT;
}

static bool option_value(struct tern_ep *ep, int option, size_t *value)
{
	switch (option) {
	case FI_OPT_MIN_MULTI_RECV:
		tern_lane_lock(&ep->member);
		*value = ep->min_multi_recv;
		tern_lane_unlock(&ep->member);
		return true;
	case TERN_OPT_MAX_MSG_SIZE:
	case TERN_OPT_MAX_TAGGED_SIZE:
	case TERN_OPT_MAX_RMA_SIZE:
		*value = tern_min(TERN_MAX_MSG_SIZE, SIZE_MAX);
		return true;
	case TERN_OPT_MAX_ATOMIC_SIZE:
		*value = TERN_ATOMIC_SIZE;
		return true;
	case TERN_OPT_INJECT_MSG_SIZE:
	case TERN_OPT_INJECT_TAGGED_SIZE:
	case TERN_OPT_INJECT_RMA_SIZE:
	case TERN_OPT_INJECT_ATOMIC_SIZE:
		*value = TERN_INJECT_SIZE;
		return true;
	default:
		return false;
	}
}

static int ep_getopt(struct fid *fid, int level, int option, void *buf, size_t *len)
{
	size_t value, room;

	if (level != FI_OPT_ENDPOINT || !option_value(tern_ep_of(fid), option, &value))
		return unknown_option(level, option);
	if (!buf || !len)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_getopt: an argument is NULL\n");
	room = *len;
	*len = sizeof(value);
	if (room < sizeof(value))
		return TERN_FAIL(FI_ETOOSMALL, FI_LOG_EP_CTRL,
				 "fi_getopt: the option is a size_t\n");
	memcpy(buf, &value, sizeof(value));
	return 0;
}

static void set_min_multi_recv(struct tern_ep *ep, size_t bytes)
{
	struct fid *own = &ep->handle.fid.fid;
	struct tern_engine *engine;

	tern_lane_lock(&ep->member);
	engine = own->fclass == FI_CLASS_SRX_CTX ? tern_srx_of(own)->inbox : ep->polled.engine;
	ep->min_multi_recv = bytes;
	if (engine)
		tern_engine_set_min_multi_recv(engine, bytes);
	tern_lane_unlock(&ep->member);
}

static int ep_setopt(struct fid *fid, int level, int option, const void *buf, size_t len)
{
	struct tern_ep *ep = tern_ep_of(fid);
	size_t bytes;

	if (level != FI_OPT_ENDPOINT || option != FI_OPT_MIN_MULTI_RECV)
		return unknown_option(level, option);
	if (!buf || len != sizeof(ep->min_multi_recv))
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "FI_OPT_MIN_MULTI_RECV is a size_t\n");
	memcpy(&bytes, buf, len);
	set_min_multi_recv(ep, bytes);
	for (size_t i = 1; fid->fclass == FI_CLASS_SEP && i < ep->sep->ep_count; i++)
		set_min_multi_recv(ep->sep->eps[i], bytes);
	return 0;
}

/* The endpoint whose link has the name. NULL, which is logged, for a shared context. */
static struct tern_ep *named_ep(struct fid *fid)
{
	struct tern_ep *ep = tern_ep_of(fid);

	if (fid->fclass != FI_CLASS_SRX_CTX)
		return ep->sep ? ep->sep->eps[0] : ep;
	TERN_WARN(FI_LOG_EP_CTRL, "a shared context has no name\n");
	return NULL;
}

static int ep_setname(struct fid *fid, void *name, size_t len)
{
	struct tern_ep *ep = named_ep(fid);
	int ret;

	if (!ep)
		return -FI_EINVAL;
	tern_domain_lock(ep->domain);
	if (ep->sep ? tern_sep_has_run(ep->sep) : ep->polled.engine != NULL)
		ret = TERN_FAIL(FI_EOPBADSTATE, FI_LOG_EP_CTRL,
				"fi_setname: the endpoint is already enabled\n");
	else
		ret = tern_ep_set_local(ep, name, len);
	if (!ret) {
		for (size_t i = 0; i < (ep->sep ? ep->sep->ep_count : 1); i++)
			tern_ep_close_link(ep->sep ? ep->sep->eps[i] : ep);
		ret = tern_ep_open_link(ep);
	}
	tern_domain_unlock(ep->domain);
	return ret;
}

static int ep_getname(struct fid *fid, void *name, size_t *len)
{
	struct tern_ep *ep = named_ep(fid);
	struct tern_name own;
	size_t room;
	int ret;

	if (!ep)
		return -FI_EINVAL;
	if (!len)
		return TERN_FAIL(FI_EINVAL, FI_LOG_EP_CTRL, "fi_getname: the length is NULL\n");
	room = name ? *len : 0;
	tern_domain_lock(ep->domain);
	ret = tern_ep_open_link(ep);
	if (!ret)
		own = tern_domain_name_of(ep->domain, &ep->polled.link->name);
	tern_domain_unlock(ep->domain);
	if (ret)
		return ret;
	if (room)
		memcpy(name, own.bytes, tern_min(room, own.len));
	*len = own.len;
	/* Not logged: this is how programs ask for the length. */
	return room < own.len ? -FI_ETOOSMALL : 0;
}

struct fi_ops_ep tern_ep_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_ep, tx_size_left),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = tern_tx_context_open,
	.rx_ctx = tern_rx_context_open,
	.rx_size_left = no_rx_size_left,
	.tx_size_left = no_tx_size_left,
};

struct fi_ops_cm tern_cm_ops = {
	.size = TERN_OPS_SIZE(struct fi_ops_cm, join),
	.setname = ep_setname,
	.getname = ep_getname,
	.getpeer = no_getpeer,
	.connect = no_connect,
	.listen = no_listen,
	.accept = no_accept,
	.reject = no_reject,
	.shutdown = no_shutdown,
	.join = tern_join,
};
