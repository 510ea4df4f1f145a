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

/* The sides of an endpoint, which contexts have one of. */
enum tern_sides {
	TERN_TX_SIDE = 1 << 0,
	TERN_RX_SIDE = 1 << 1,
	TERN_BOTH_SIDES = TERN_TX_SIDE | TERN_RX_SIDE,
};

static inline enum tern_sides tern_side_of_role(enum tern_counter_role role)
{
	bool transmits =
		role == TERN_COUNT_SEND || role == TERN_COUNT_READ || role == TERN_COUNT_WRITE;

	return transmits ? TERN_TX_SIDE : TERN_RX_SIDE;
}

/* What the application holds: the endpoint's own handle, a context, or an alias of either. */
struct tern_ep_handle {
	struct fid_ep fid;
	struct tern_ep *ep;
	/* Atomic, since posting reads them before it takes the lock. */
	_Atomic uint64_t tx_op_flags, rx_op_flags;
	uint8_t sides;
	struct tern_ep_handle *original; /* of an alias; or NULL */
	size_t aliases;			 /* of an original */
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
	uint8_t enabled_sides;
	struct tern_ep_side tx, rx;
	struct tern_polled_ep polled;	  /* its engine is NULL until fi_enable */
	struct tern_transport *transport; /* open while there is an engine */
	struct tern_local *shm;		  /* likewise, unless the local channel is off */
	struct tern_av *av;
	struct tern_cntr *counters[TERN_COUNT_ROLES];
	struct tern_eq *eq;
	struct tern_srx *srx;	 /* or NULL */
	struct tern_list on_srx; /* on its list, while there is an engine */
	struct tern_sep *sep;	 /* the scalable endpoint whose contexts it serves, or NULL */
	uint8_t context_index;
	bool has_stx;
	bool only_transmits; /* the scalable endpoint has no receive context with its index */
	bool lends_av;	     /* to its shared receive context */
	uint64_t caps;
	uint64_t tx_caps, rx_caps; /* a context may have fewer than its endpoint */
	uint64_t tagged_rx_flags;  /* the op_flags that its tagged receives may have */
	size_t users;		   /* its groups; or the sharers of a receive context */
	struct tern_mc **groups;   /* by address; a free slot is NULL */
	size_t group_slots;
	size_t min_multi_recv;
	struct tern_addr local; /* the address that the link will bind to */
	uint32_t tclass;
	uint8_t dscp;
	struct tern_key key; /* empty if the domain's applies */
	struct tern_link_guard link_guard;
	struct tern_stats_origin origin;
	struct tern_closed_peers closed_peers;
	struct tern_monitored monitored;
	struct tern_stats_record *final_record; /* while it closes, if statistics are kept */
};

/* ep_open.c */
int tern_ep_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		 void *context);

/* fi_endpoint, but for counts of contexts, which it ignores. 0 or a logged -FI_E*. */
int tern_ep_new(struct tern_domain *domain, const struct fi_info *info, void *context,
		struct tern_ep **made);

/* Sets the caps, default flags and calls of a zeroed endpoint that has its domain. */
void tern_ep_init(struct tern_ep *ep, uint64_t caps, uint64_t tx_op_flags, uint64_t rx_op_flags);

/* Sets the caps of one side, or of both. */
void tern_ep_set_caps(struct tern_ep *ep, uint8_t sides, uint64_t caps);

/* The DSCP for a traffic class, after RFC 4594. -1 if libfabric defines no such class. */
int tern_ep_dscp_of(uint32_t tclass, const struct tern_settings *settings);

static inline uint64_t tern_ep_caps(const struct tern_ep *ep, enum tern_sides side)
{
	return side == TERN_TX_SIDE ? ep->tx_caps : ep->rx_caps;
}

/* ep_close.c */
int tern_ep_close(struct fid *fid);

/* Closes and frees endpoints of one domain that nothing uses, all in the time that one takes. */
void tern_ep_close_all(struct tern_ep *const *eps, size_t count);

static inline bool tern_is_ep_handle(const struct fid *fid)
{
	return fid->fclass == FI_CLASS_EP || fid->fclass == FI_CLASS_SEP ||
	       fid->fclass == FI_CLASS_TX_CTX || fid->fclass == FI_CLASS_RX_CTX;
}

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

/* Ends the operations of a context, and unbinds what it had. Needs the domain's lock. */
void tern_ep_close_side(struct tern_ep *ep, enum tern_sides side);

/* ep.c. These need the domain's lock. The link opens at fi_enable or fi_getname, whichever is
 * first. */
int tern_ep_open_link(struct tern_ep *ep);
void tern_ep_close_link(struct tern_ep *ep);
int tern_ep_open_link_at(struct tern_ep *ep, const struct tern_addr *local);

/* Frees the engine and the transport at once. Needs the lane's lock. */
void tern_ep_close_engine(struct tern_ep *ep);

/* Sets the address that the link will bind to. 0 or a logged -FI_E*. */
int tern_ep_set_local(struct tern_ep *ep, const void *name, size_t len);

/* ep_bind.c. Unbinding needs the lock. */
int tern_ep_bind(struct fid *fid, struct fid *other, uint64_t flags);
void tern_ep_unbind_sides(struct tern_ep *ep, uint8_t sides);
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
