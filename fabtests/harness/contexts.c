#include "harness/contexts.h"

#define ROUNDS 100

struct node *open_home(uint64_t caps)
{
	return OPEN(.caps = FI_NAMED_RX_CTX | caps, .context_bits = BITS);
}

void dress(struct node *node, const struct node *home, uint64_t sides)
{
	*node = (struct node){
		.info = home->info, .domain = home->domain, .av = home->av, .ep = node->ep
	};
	OK(fi_cq_open(home->domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
		      &node->cq, NULL));
	OK(fi_ep_bind(node->ep, &node->cq->fid, sides));
	OK(fi_enable(node->ep));
	node->next = open_nodes;
	open_nodes = node;
}

void undress(struct node *node)
{
	struct node **link = &open_nodes;

	if (!node->ep)
		return;
	while (*link != node)
		link = &(*link)->next;
	*link = node->next;
	OK(fi_close(&node->ep->fid));
	OK(fi_close(&node->cq->fid));
	node->ep = NULL;
}

void open_tx(struct scalable *scalable, int index)
{
	OK(fi_tx_context(scalable->sep, index, NULL, &scalable->tx[index].ep, NULL));
	dress(&scalable->tx[index], scalable->home, FI_TRANSMIT);
}

void open_rx(struct scalable *scalable, int index)
{
	OK(fi_rx_context(scalable->sep, index, NULL, &scalable->rx[index].ep, NULL));
	dress(&scalable->rx[index], scalable->home, FI_RECV);
}

struct name name_of(struct fid_ep *ep)
{
	struct name name = { .len = sizeof(name.bytes) };

	OK(fi_getname(&ep->fid, name.bytes, &name.len));
	return name;
}

struct scalable *open_bare(struct node *home, size_t tx_count, size_t rx_count)
{
	struct scalable *scalable = zeroed(sizeof(*scalable));
	struct fi_info *info = fi_dupinfo(home->info);

	if (home->info->domain_attr->max_ep_tx_ctx < CONTEXTS)
		skip("this link has no ports");
	info->ep_attr->tx_ctx_cnt = tx_count;
	info->ep_attr->rx_ctx_cnt = rx_count;
	scalable->home = home;
	OK(fi_scalable_ep(home->domain, info, &scalable->sep, NULL));
	OK(fi_scalable_ep_bind(scalable->sep, &home->av->fid, 0));
	scalable->name = name_of(scalable->sep);
	fi_freeinfo(info);
	return scalable;
}

static void *send_and_receive(void *argument)
{
	struct lane *self = argument;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		size_t len = round % 20 ? SMALL : LARGE;
		struct op ops[2] = { 0 };

		pattern_fill(self->out, len, round);
		POST(fi_tsend(self->tx->ep, self->out, len, NULL, self->tx->peer, round, &ops[0]));
		POST(fi_trecv(self->rx->ep, self->in, len, NULL, FI_ADDR_UNSPEC, round, 0,
			      &ops[1]));
		AWAIT_ALL(ops, 2);
		CHECK_PATTERN(self->in, len, round);
	}
	return NULL;
}

void run_lanes(struct lane *lanes)
{
	for (int i = 0; i < CONTEXTS; i++) {
		lanes[i].out = zeroed(LARGE);
		lanes[i].in = zeroed(LARGE);
	}
	for (int i = 0; i < CONTEXTS; i++)
		OK(pthread_create(&lanes[i].thread, NULL, send_and_receive, &lanes[i]));
	for (int i = 0; i < CONTEXTS; i++)
		OK(pthread_join(lanes[i].thread, NULL));
}
