#include "harness/node.h"

#include <stdlib.h>
#include <string.h>

struct node *open_nodes;

static void *copy_of(const void *data, size_t len)
{
	void *copy = malloc(len);

	CHECK(copy);
	return memcpy(copy, data, len);
}

int node_getinfo(const struct node_options *options, struct fi_info **info)
{
	struct fi_info *hints = fi_allocinfo();
	int result;

	CHECK(hints);
	hints->fabric_attr->prov_name = strdup("tern");
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | options->caps;
	hints->addr_format = options->addr_format;
	hints->tx_attr->tclass = options->tclass;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->op_flags = options->tx_op_flags;
	hints->domain_attr->threading = FI_THREAD_SAFE;
	hints->domain_attr->data_progress = options->progress;
	result = fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);
	fi_freeinfo(hints);
	return result;
}

static void choose_info(struct node *node)
{
	const struct node_options *options = &node->options;
	size_t key_len = strlen(options->job_key);

	OK(node_getinfo(options, &node->info));
	if (options->name.len) {
		free(node->info->src_addr);
		node->info->src_addr = copy_of(options->name.bytes, options->name.len);
		node->info->src_addrlen = options->name.len;
	}
	if (key_len) {
		node->info->ep_attr->auth_key = copy_of(options->job_key, key_len);
		node->info->ep_attr->auth_key_size = key_len;
	}
}

static void open_domain(struct node *node)
{
	const struct node *sibling = node->options.sibling;
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE,
				      .rx_ctx_bits = node->options.context_bits,
				      .flags = node->options.av_flags };

	if (sibling) {
		node->fabric = sibling->fabric;
		node->domain = sibling->domain;
		node->av = sibling->av;
		return;
	}
	if (node->options.av_name[0])
		av_attr.name = node->options.av_name;
	OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	OK(fi_av_open(node->domain, &av_attr, &node->av, NULL));
}

static void bind_cq(struct node *node)
{
	const struct node_options *options = &node->options;
	struct fi_cq_attr attr = {
		.size = options->cq_size,
		.format = options->cq_format ? options->cq_format : FI_CQ_FORMAT_TAGGED,
		.wait_obj = options->wait_obj,
	};

	if (options->sibling && options->share_cq)
		node->cq = options->sibling->cq;
	else
		OK(fi_cq_open(node->domain, &attr, &node->cq, NULL));
	OK(fi_ep_bind(node->ep, &node->cq->fid,
		      FI_TRANSMIT | FI_RECV | (options->selective ? FI_SELECTIVE_COMPLETION : 0)));
}

static void bind_counters(struct node *node)
{
	static const uint64_t roles[COUNTERS] = { FI_SEND,  FI_RECV,	    FI_READ,
						  FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };
	struct fi_cntr_attr attr = { .events = FI_CNTR_EVENTS_COMP,
				     .wait_obj = node->options.wait_obj };
	int count = node->options.caps & FI_RMA_EVENT ? COUNTERS : REMOTE_READS;

	for (int i = 0; i < count; i++) {
		OK(fi_cntr_open(node->domain, &attr, &node->counters[i], NULL));
		OK(fi_ep_bind(node->ep, &node->counters[i]->fid, roles[i]));
	}
}

struct node *node_open(const struct node_options *options)
{
	struct node *node = calloc(1, sizeof(*node));

	CHECK(node);
	node->options = *options;
	node->peer = FI_ADDR_NOTAVAIL;
	choose_info(node);
	open_domain(node);
	OK(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	OK(fi_ep_bind(node->ep, &node->av->fid, 0));
	bind_cq(node);
	if (options->counters)
		bind_counters(node);
	if (options->has_eq) {
		OK(fi_eq_open(node->fabric, &(struct fi_eq_attr){ 0 }, &node->eq, NULL));
		OK(fi_ep_bind(node->ep, &node->eq->fid, 0));
	}
	OK(fi_enable(node->ep));
	node->name.len = sizeof(node->name.bytes);
	OK(fi_getname(&node->ep->fid, node->name.bytes, &node->name.len));
	node->next = open_nodes;
	open_nodes = node;
	return node;
}

void node_close(struct node *node)
{
	struct node **link = &open_nodes;

	while (*link != node)
		link = &(*link)->next;
	*link = node->next;

	OK(fi_close(&node->ep->fid));
	if (node->eq)
		OK(fi_close(&node->eq->fid));
	while (node->region_count)
		node_withdraw(node);
	for (int i = 0; i < COUNTERS; i++)
		if (node->counters[i])
			OK(fi_close(&node->counters[i]->fid));
	if (!node->options.share_cq)
		OK(fi_close(&node->cq->fid));
	if (!node->options.sibling) {
		OK(fi_close(&node->av->fid));
		OK(fi_close(&node->domain->fid));
		OK(fi_close(&node->fabric->fid));
	}
	fi_freeinfo(node->info);
	free(node);
}

fi_addr_t node_insert(struct node *node, const struct name *name)
{
	fi_addr_t addr;

	CHECK_EQ(fi_av_insert(node->av, name->bytes, 1, &addr, 0, NULL), 1);
	return addr;
}

void introduce(struct node *a, struct node *b)
{
	a->peer = node_insert(a, &b->name);
	b->peer = node_insert(b, &a->name);
}

struct fid_mr *node_expose(struct node *node, void *buf, size_t len, uint64_t access, uint64_t key)
{
	struct fid_mr *region;

	CHECK(node->region_count < COUNT_OF(node->regions));
	OK(fi_mr_reg(node->domain, buf, len, access, 0, key, 0, &region, NULL));
	node->regions[node->region_count++] = region;
	return region;
}

void node_withdraw(struct node *node)
{
	OK(fi_close(&node->regions[--node->region_count]->fid));
}

const struct fi_tern_ops_stats *node_stats_ops(const struct node *node)
{
	void *ops;

	OK(fi_open_ops(&node->ep->fid, FI_TERN_STATS_OPS, 0, &ops, NULL));
	return ops;
}

struct fi_tern_ep_stats node_stats(const struct node *node)
{
	struct fi_tern_ep_stats stats;

	OK(node_stats_ops(node)->ep_stats(node->ep, &stats, sizeof(stats)));
	return stats;
}

struct fi_tern_peer_stats node_peer_stats(const struct node *node)
{
	struct fi_tern_peer_stats stats;
	uint64_t cursor = 0;

	OK(node_stats_ops(node)->peer_stats(node->ep, &cursor, &stats, sizeof(stats)));
	return stats;
}

bool same_name(const struct name *a, const struct name *b)
{
	return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}
