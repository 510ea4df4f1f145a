/* Endpoints: a link, a transport and an engine, joined to the objects that the application binds.
 */
#pragma once
#include <rdma/fi_cm.h>

#include "api/av.h"
#include "api/closed_peers.h"
#include "api/cntr.h"
#include "api/cq.h"
#include "api/monitor.h"
#include "local/local.h"
#include "progress/link_guard.h"
#include "transport/transport.h"

/* What the application holds: the endpoint's own handle, or an alias. */
struct tern_ep_handle {
	struct fid_ep fid;
	struct tern_ep *ep;
	/* Atomic, since posting reads them before it takes the lock. */
	_Atomic uint64_t tx_op_flags, rx_op_flags;
};

/* The transmit or the receive side. */
struct tern_ep_side {
	uint64_t completion; /* FI_COMPLETION, unless completions are selective */
	struct tern_cq *cq;
};

/* When an endpoint was enabled, and by whom. */
struct tern_stats_origin {
	int rank;	   /* -1 if no launcher gave one */
	uint64_t start_ms; /* since 1970 */
	uint64_t start_ns; /* on the monotonic clock */
};

struct tern_ep {
	struct tern_ep_handle handle;
	struct tern_domain *domain;
	struct tern_lane_member member;
	struct tern_ep_side tx, rx;
	struct tern_polled_ep polled;	  /* its engine is NULL until fi_enable */
	struct tern_transport *transport; /* open while there is an engine */
	struct tern_local *shm;		  /* likewise, unless the local channel is off */
	struct tern_av *av;
	struct tern_cntr *counters[TERN_COUNT_ROLES];
	struct tern_eq *eq;
	uint64_t caps;
	uint64_t tagged_rx_flags; /* the op_flags that its tagged receives may have */
	size_t users;		  /* its aliases and groups */
	struct tern_mc **groups;  /* by address; a free slot is NULL */
	size_t group_slots;
	size_t min_multi_recv;
	struct tern_addr local; /* the address that the link will bind to */
	uint8_t dscp;
	struct tern_key key; /* empty if the domain's applies */
	struct tern_link_guard link_guard;
	struct tern_stats_origin origin;
	struct tern_closed_peers closed_peers;
	struct tern_monitored monitored;
};

int tern_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		 void *context);

static inline struct tern_ep_handle *tern_ep_handle_of(struct fid *fid)
{
	return tern_container_of(fid, struct tern_ep_handle, fid.fid);
}

static inline struct tern_ep *tern_ep_of(struct fid *fid)
{
	return tern_ep_handle_of(fid)->ep;
}

static inline struct tern_poller *tern_ep_poller(const struct tern_ep *ep)
{
	return &tern_lane_of(&ep->member)->poller;
}

int tern_ep_control(struct fid *fid, int command, void *arg);

/* ep.c. These need the domain's lock. The link opens at fi_enable or fi_getname, whichever is
 * first. */
int tern_ep_open_link(struct tern_ep *ep);
void tern_ep_close_link(struct tern_ep *ep);

/* Sets the address that the link will bind to. 0 or a logged -FI_E*. */
int tern_ep_set_local(struct tern_ep *ep, const void *name, size_t len);

/* ep_bind.c. Unbinding needs the lock. */
int tern_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
void tern_ep_unbind_all(struct tern_ep *ep);

/* ep_lane.c. Enters the first lane; needs the domain's lock, as do the next two. */
void tern_ep_enter_lane(struct tern_ep *ep);

/* Puts the endpoint in one lane with all that is bound to it, and with one more counter or NULL. */
int tern_ep_settle(struct tern_ep *ep, struct tern_cntr *more);

/* Readies a counter for a region: any endpoint that peers may write through can then count it. */
int tern_ep_share_counter(struct tern_cntr *cntr);

/* ep_options.c */
extern struct fi_ops_ep tern_ep_ops;
extern struct fi_ops_cm tern_cm_ops;

/* ep_alias.c: fi_control's FI_GETOPSFLAG, FI_SETOPSFLAG and FI_ALIAS. */
int tern_ep_handle_control(struct fid *fid, int command, void *arg);

/* Logs that a call came before fi_enable, and returns -FI_EOPBADSTATE. */
int tern_ep_not_enabled(void);
