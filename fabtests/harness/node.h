/* A node is one tern endpoint with all that it needs. One thread opens and closes them. */
#pragma once
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_tern.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "harness/check.h"

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* Takes the fields of struct node_options: OPEN(.caps = FI_SOURCE). */
#define OPEN(...) node_open(&(struct node_options){ __VA_ARGS__ })

/* Declares two nodes with the same options, each the other's peer. */
#define PAIR(first, second, ...)                                                                   \
	struct node *(first) = OPEN(__VA_ARGS__), *(second) = OPEN(__VA_ARGS__);                   \
	introduce(first, second)

struct name {
	size_t len;
	_Alignas(uint64_t) uint8_t bytes[FI_NAME_MAX];
};

/* What waiting for anything does for a node. */
enum attention {
	DISPATCH,      /* reads its CQ, where every context must be a struct op */
	PROGRESS_ONLY, /* makes progress, and leaves the entries to the test */
	NO_CALLS,
};

enum counter {
	SENDS,
	RECEIVES,
	READS,
	WRITES,
	REMOTE_READS,
	REMOTE_WRITES,
	COUNTERS
};

/* All zeroes is the usual node. */
struct node_options {
	uint64_t caps; /* beyond messages, tags, RMA and atomics */
	uint64_t tx_op_flags;
	uint64_t av_flags;
	int context_bits; /* the AV's rx_ctx_bits */
	char av_name[32];
	uint32_t addr_format;
	uint32_t tclass;
	enum fi_progress progress;
	struct name name; /* the address to take, if the link lets us choose */
	char job_key[32];
	enum attention attention;
	enum fi_wait_obj wait_obj; /* of the CQ and the counters */
	enum fi_cq_format cq_format;
	size_t cq_size;
	bool selective;
	bool counters;
	bool has_eq;
	struct node *sibling; /* shares its domain and AV, and must stay open longer */
	bool share_cq;	      /* with the sibling */
};

struct node {
	struct node_options options;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq; /* for both directions */
	struct fid_cntr *counters[COUNTERS];
	struct fid_eq *eq; /* or NULL */
	struct fid_ep *ep;
	struct fid_mr *regions[8];
	size_t region_count;
	struct name name;
	fi_addr_t peer; /* the one introduced last */
	struct node *next;
};

/* Newest first. */
extern struct node *open_nodes;

/* fi_getinfo's result, for a node with these options. */
int node_getinfo(const struct node_options *options, struct fi_info **info);

struct node *node_open(const struct node_options *options);
void node_close(struct node *node);

fi_addr_t node_insert(struct node *node, const struct name *name);
void introduce(struct node *a, struct node *b);

/* Registers a region, which closes with the node. */
struct fid_mr *node_expose(struct node *node, void *buf, size_t len, uint64_t access, uint64_t key);

/* Closes the region that was exposed last. */
void node_withdraw(struct node *node);

const struct fi_tern_ops_stats *node_stats_ops(const struct node *node);
struct fi_tern_ep_stats node_stats(const struct node *node);

/* Of the first peer. */
struct fi_tern_peer_stats node_peer_stats(const struct node *node);

bool same_name(const struct name *a, const struct name *b);
