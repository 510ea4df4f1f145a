/* The verbs link: one unreliable-datagram queue pair. Shared by its three files. */
#pragma once
#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "link/class.h"
#include "link/queues.h"
#include "link/verbs/neighbours.h"

/* The key that libfabric's verbs provider uses, so that the two can talk. */
#define TERN_VERBS_QKEY 0x11111111

/* The slots of tern_device.private. */
enum {
	TERN_VERBS_PORT_NUMBER,
	TERN_VERBS_GID_INDEX,
	TERN_VERBS_PKEY_INDEX,
	TERN_VERBS_ALWAYS_GLOBAL, /* every packet needs a global route header */
};

struct tern_verbs_domain {
	struct tern_link_domain base;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct tern_neighbours neighbours;
};

struct tern_verbs {
	struct tern_queues queues;
	struct tern_verbs_domain *domain;
	struct ibv_comp_channel *channel;
	struct ibv_cq *tx_cq, *rx_cq;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	uint32_t max_inline;
	uint32_t signal_every; /* one send in this many asks for a completion */
	uint8_t traffic_class;

	/*
	 * After any error the queue pair is reset, which keeps its number. Until then, every
	 * datagram is lost.
	 */
	bool broken;
	uint64_t next_reset_ns;

	/* Completions that arm has polled, for the next receive call. */
	int polled_count;
	struct ibv_wc polled[TERN_QUEUES_BATCH];
};

static inline struct tern_verbs *tern_verbs_of(struct tern_link *link)
{
	return tern_container_of(link, struct tern_verbs, queues.link);
}

/* Logs a failed call with errno, and returns that as -FI_E*. */
int tern_verbs_failed(const struct tern_verbs_domain *domain, const char *call);

int tern_verbs_open(struct tern_link_domain *domain, const struct tern_addr *local, uint8_t dscp,
		    struct tern_link **link);

extern const struct tern_queues_ops tern_verbs_queues_ops;

/*
 * Makes a new or reset queue pair ready, with every receive posted. On failure, returns
 * false and sets errno.
 */
bool tern_verbs_start(struct tern_verbs *verbs);
void tern_verbs_receive(struct tern_link *link, uint64_t now_ns, struct tern_rx_batch *batch);
bool tern_verbs_arm(struct tern_link *link);

void tern_verbs_describe_nic(struct tern_nic *nic, struct ibv_device *adapter,
			     const struct ibv_port_attr *port, const struct in6_addr *gid);
