/* The core link, over another provider's FI_EP_DGRAM endpoint. Shared by its three files. */
#pragma once
#include <rdma/fabric.h>

#include "link/class.h"
#include "link/queues.h"

/*
 * The links of a domain share the core's fabric and domain, so the caller serialises the calls on
 * all of them. Each has an AV and CQs of its own.
 */
struct tern_core_domain {
	struct tern_link_domain base;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
};

/* What link.fd is. */
enum tern_core_fd_kind {
	TERN_CORE_FD_CQ,     /* the wait object of the receive CQ */
	TERN_CORE_FD_SOCKET, /* the core's own socket */
	TERN_CORE_FD_TIMER,  /* our timer, if the core has no descriptor to sleep on */
};

struct tern_core {
	struct tern_queues queues;
	struct tern_core_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx_cq, *rx_cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	void *desc;
	uint8_t dscp;
	bool uses_inject; /* the udp provider ignores FI_MORE, and injects faster */
	int trial_fd;	  /* the descriptor number that try_address used and closed */
	enum tern_core_fd_kind fd_kind;
	bool timer_armed;	  /* since the last receive */
	bool was_drained;	  /* the last receive found the CQ empty */
	uint32_t failed_receives; /* in a row */
	/* Every operation has one, whether or not the core asks for FI_CONTEXT or FI_CONTEXT2. */
	struct fi_context2 tx_contexts[TERN_QUEUES_TX_SLOTS], rx_contexts[TERN_QUEUES_RX_SLOTS];
};

static inline struct tern_core *tern_core_of(struct tern_link *link)
{
	return tern_container_of(link, struct tern_core, queues.link);
}

/* Logs the failure of a call into the core. Returns ret. */
int tern_core_check(const struct tern_core_domain *domain, const char *call, int ret);

int tern_core_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		   struct tern_link **link);

extern const struct tern_queues_ops tern_core_queues_ops;

/* Posts idle receive slots until the core refuses one. */
void tern_core_post_receives(struct tern_core *core);
void tern_core_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch);
bool tern_core_arm(struct tern_link *link);
