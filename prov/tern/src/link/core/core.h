/* The core link, over another provider's FI_EP_DGRAM endpoint. Shared by its three files. */
#pragma once
#include <rdma/fabric.h>

#include "link/class.h"
#include "link/queues.h"

/* The links of a domain share the core's fabric and domain. Each has an AV and CQs of its own. */
struct tern_core_domain {
	struct tern_link_domain base;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
};

/* What link.fd is. */
enum tern_core_waker {
	TERN_CORE_WAKER_CQ,	/* the wait object of the receive CQ */
	TERN_CORE_WAKER_SOCKET, /* the core's own socket */
	TERN_CORE_WAKER_TIMER,	/* ours, as the core has no descriptor to sleep on */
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
	bool injects; /* every send; the core has no use for FI_MORE, and finishes at once */
	int probe_fd; /* the number that our trial socket had */
	enum tern_core_waker waker;
	bool tick_armed; /* since the last receive */
	bool was_drained;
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

/* Hands the core every idle receive slot that it takes. */
void tern_core_post_receives(struct tern_core *core);
void tern_core_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch);
bool tern_core_arm(struct tern_link *link);
