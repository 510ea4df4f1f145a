/* Scalable endpoints, and shared transmit and receive contexts. */
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>

#include "harness/test.h"

#define CONTEXTS 3
#define BITS 2
#define KEY 9
#define ROUNDS 100
#define SOURCES (FI_SOURCE | FI_DIRECTED_RECV)

/*
 * A scalable endpoint in the domain of a node. Each context is dressed as a node with a CQ of its
 * own, so that waiting attends to it.
 */
struct scalable {
	struct node *home;
	struct fid_ep *sep;
	struct node tx[CONTEXTS], rx[CONTEXTS];
	struct name name;
};

static struct node *open_home(uint64_t caps)
{
	return OPEN(.caps = FI_NAMED_RX_CTX | caps, .context_bits = BITS);
}

static void dress(struct node *node, const struct node *home, uint64_t sides)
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

static void undress(struct node *node)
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

static void open_tx(struct scalable *scalable, int index)
{
	OK(fi_tx_context(scalable->sep, index, NULL, &scalable->tx[index].ep, NULL));
	dress(&scalable->tx[index], scalable->home, FI_TRANSMIT);
}

static void open_rx(struct scalable *scalable, int index)
{
	OK(fi_rx_context(scalable->sep, index, NULL, &scalable->rx[index].ep, NULL));
	dress(&scalable->rx[index], scalable->home, FI_RECV);
}

static struct name name_of(struct fid_ep *ep)
{
	struct name name = { .len = sizeof(name.bytes) };

	OK(fi_getname(&ep->fid, name.bytes, &name.len));
	return name;
}

static struct scalable *open_bare(struct node *home, size_t tx_count, size_t rx_count)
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

static struct scalable *open_scalable(uint64_t caps)
{
	struct scalable *scalable = open_bare(open_home(caps), CONTEXTS, CONTEXTS);

	OK(fi_enable(scalable->sep));
	for (int i = 0; i < CONTEXTS; i++) {
		open_tx(scalable, i);
		open_rx(scalable, i);
	}
	return scalable;
}

static void close_scalable(struct scalable *scalable)
{
	for (int i = 0; i < CONTEXTS; i++) {
		undress(&scalable->tx[i]);
		undress(&scalable->rx[i]);
	}
	OK(fi_close(&scalable->sep->fid));
}

/* Makes the receive context the peer of a node. */
static void aim(struct node *from, const struct scalable *to, int index)
{
	from->peer = fi_rx_addr(node_insert(from, &to->name), index, BITS);
}

static void pass_between_all_contexts(void)
{
	struct scalable *a = open_scalable(SOURCES), *b = open_scalable(SOURCES);
	fi_addr_t to_b = node_insert(a->home, &b->name), to_a = node_insert(b->home, &a->name);

	for (int i = 0; i < CONTEXTS * CONTEXTS; i++) {
		int from = i / CONTEXTS, to = i % CONTEXTS;

		FOR_EACH_KIND_OF_SIZE(size) {
			struct message *receive = post_receive_from(&b->rx[to], to_a, size, i);
			struct message *send =
				post_send_to(&a->tx[from], fi_rx_addr(to_b, to, BITS), size, i);

			AWAIT_MESSAGE(receive);
			AWAIT(&send->op);
			CHECK_EQ(receive->op.source, to_a);
		}
	}
	close_scalable(a);
	close_scalable(b);
}

TEST_WITH(SHORT, every_transmit_context_reaches_every_receive_context_as_one_source)
{
	pass_between_all_contexts();
}

TEST_WITH(NETWORK_PATH, contexts_are_reliable_under_loss)
{
	set("FI_TERN_FAULTS", "drop=5%%,dup=2%%,reorder=5%%,seed=3");
	pass_between_all_contexts();
}

TEST(a_plain_endpoint_matches_a_context_that_sent_before_it_was_inserted)
{
	struct scalable *scalable = open_scalable(0);
	struct node *plain = open_home(SOURCES), *other = OPEN();
	struct message *receive,
		*decoy = post_receive_from(plain, node_insert(plain, &other->name), SMALL, 1);
	struct name context_name = name_of(scalable->tx[2].ep);

	CHECK(same_name(&context_name, &scalable->name));
	AWAIT(&post_send_to(&scalable->tx[2], node_insert(scalable->home, &plain->name), SMALL, 1)
		       ->op);
	aim(plain, scalable, 1);
	receive = post_receive_from(plain, plain->peer, SMALL, 1);
	AWAIT_MESSAGE(receive);
	CHECK_EQ(fi_rx_addr(receive->op.source, 1, BITS), plain->peer);
	CHECK(!decoy->op.done);
	transfer(plain, &scalable->rx[1], LARGE);
	close_scalable(scalable);
}

TEST(what_is_sent_to_a_context_waits_until_it_opens)
{
	struct scalable *scalable = open_bare(open_home(0), CONTEXTS, CONTEXTS);
	struct node *writer = open_home(0);
	struct op write = { 0 }, event;
	struct message *send;

	node_expose(scalable->home, zeroed(SMALL), SMALL, FI_REMOTE_WRITE, KEY);
	aim(writer, scalable, 1);
	send = post_send(writer, SMALL, 4);
	POST(fi_writedata(writer->ep, "x", 1, NULL, 77, writer->peer, 0, KEY, &write));
	settle();
	open_tx(scalable, 1);
	settle();
	CHECK(!write.done);
	open_rx(scalable, 1);
	scalable->rx[1].options.attention = PROGRESS_ONLY;
	NEXT_ENTRY(&scalable->rx[1], &event);
	CHECK_EQ(event.entry.data, 77);
	scalable->rx[1].options.attention = DISPATCH;
	AWAIT_MESSAGE(post_receive(&scalable->rx[1], SMALL, 4));
	AWAIT(&write);
	AWAIT(&send->op);
	close_scalable(scalable);
}

TEST(a_transmit_context_closes_in_mid_transfer_and_opens_again)
{
	struct scalable *scalable = open_scalable(0);
	struct node *peer = open_home(0), *tx = &scalable->tx[1];
	fi_addr_t to_peer = node_insert(scalable->home, &peer->name);
	void *out = mirrored(ENDLESS, 0);
	struct op send = { 0 }, receive = { 0 };

	aim(peer, scalable, 1);
	POST(fi_trecv(peer->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, FI_ADDR_UNSPEC, 1, 0,
		      &receive));
	POST(fi_tsend(tx->ep, out, ENDLESS, NULL, to_peer, 1, &send));
	await_bulk(peer);
	POST(fi_tinject(tx->ep, NULL, 0, to_peer, 2));
	POST(fi_tsend(tx->ep, NULL, 0, NULL, to_peer, 3, &send));
	undress(tx);
	forbid(out, ENDLESS);
	open_tx(scalable, 1);
	AWAIT_ERROR(&receive, FI_ECANCELED);
	AWAIT_MESSAGE(post_receive(peer, 0, 2));
	AWAIT_MESSAGE(post_receive(peer, 0, 3));
	transfer(peer, &scalable->rx[1], LARGE);
	tx->peer = to_peer;
	transfer(tx, peer, LARGE);
	CHECK(!send.done);
	close_scalable(scalable);
}

TEST(a_receive_context_closes_in_mid_transfer_and_opens_again)
{
	struct scalable *scalable = open_scalable(0);
	struct node *peer = open_home(0), *rx = &scalable->rx[2];
	struct op send = { 0 }, receive = { 0 };
	void *in = mirrored(ENDLESS, 0);
	struct message *dropped = post_receive(rx, SMALL, 2), *early;

	aim(peer, scalable, 2);
	POST(fi_trecv(rx->ep, in, ENDLESS, NULL, FI_ADDR_UNSPEC, 1, 0, &receive));
	POST(fi_tsend(peer->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, peer->peer, 1, &send));
	await_bulk(rx);
	undress(rx);
	forbid(in, ENDLESS);
	settle();
	OK(fi_cancel(&peer->ep->fid, &send));
	AWAIT_ERROR(&send, FI_ECANCELED);
	early = post_send(peer, SMALL, 2);
	scalable->tx[2].peer = node_insert(scalable->home, &peer->name);
	transfer(&scalable->tx[2], peer, LARGE);
	open_rx(scalable, 2);
	AWAIT_MESSAGE(post_receive(rx, SMALL, 2));
	AWAIT(&early->op);
	CHECK(!receive.done && !dropped->op.done);
	close_scalable(scalable);
}

TEST_WITH(UDP_LINK, contexts_take_consecutive_ports_of_the_range)
{
	set("FI_TERN_PORT_RANGE", "21000-21003");
	struct scalable *scalable = zeroed(sizeof(*scalable));
	struct node *home = open_home(0);
	struct name name;

	/* Move the node to one end of the range, so that one place is left. */
	name = home->name;
	node_close(home);
	((struct sockaddr_in *)name.bytes)->sin_port = htons(21000);
	home = OPEN(.name = name);
	home->info->ep_attr->tx_ctx_cnt = CONTEXTS + 1;
	((struct sockaddr_in *)home->info->src_addr)->sin_port = 0;
	OK(fi_scalable_ep(home->domain, home->info, &scalable->sep, NULL));
	CHECK_EQ(fi_enable(scalable->sep), -FI_EADDRINUSE);
	close_scalable(scalable);
	scalable = open_bare(home, CONTEXTS, 1);
	CHECK_EQ(ntohs(((struct sockaddr_in *)scalable->name.bytes)->sin_port), 21001);
	close_scalable(scalable);
}

TEST(a_scalable_endpoint_refuses_misuse_and_logs_it)
{
	set("FI_LOG_LEVEL", "warn");
	struct scalable *scalable = open_scalable(0);
	struct node *home = scalable->home;
	fi_addr_t own = node_insert(home, &scalable->name);
	struct fid_ep *ep;
	struct fid_av *av;

	CHECK_EQ(fi_tx_context(scalable->sep, CONTEXTS, NULL, &ep, NULL), -FI_EINVAL);
	CHECK_EQ(fi_rx_context(scalable->sep, -1, NULL, &ep, NULL), -FI_EINVAL);
	CHECK_EQ(fi_rx_context(home->ep, 0, NULL, &ep, NULL), -FI_EINVAL);
	CHECK_EQ(logged("cannot open the context"), 3);
	CHECK_EQ(fi_tx_context(scalable->sep, 0, NULL, &ep, NULL), -FI_EBUSY);
	CHECK_EQ(fi_close(&scalable->sep->fid), -FI_EBUSY);
	CHECK_EQ(fi_inject(scalable->rx[0].ep, NULL, 0, own), -FI_EOPNOTSUPP);
	CHECK_EQ(fi_inject_write(scalable->sep, NULL, 0, own, 0, KEY), -FI_EOPNOTSUPP);
	CHECK_EQ(logged("needs a transmit context"), 2);
	CHECK_EQ(fi_recv(scalable->tx[0].ep, NULL, 0, NULL, own, NULL), -FI_EOPNOTSUPP);
	CHECK_EQ(logged("needs a receive context"), 1);
	CHECK_EQ(fi_inject(scalable->tx[0].ep, NULL, 0, fi_rx_addr(own + 1, 1, BITS)), -FI_EINVAL);
	CHECK_EQ(fi_av_open(home->domain, &(struct fi_av_attr){ .rx_ctx_bits = 33 }, &av, NULL),
		 -FI_EINVAL);
	home->info->ep_attr->rx_ctx_cnt = 2;
	CHECK_EQ(fi_endpoint(home->domain, home->info, &ep, NULL), -FI_EINVAL);
	home->info->ep_attr->rx_ctx_cnt = home->info->domain_attr->max_ep_rx_ctx + 1;
	CHECK_EQ(fi_scalable_ep(home->domain, home->info, &ep, NULL), -FI_EINVAL);
	CHECK_EQ(logged("rx_ctx_cnt cannot be met"), 1);
	close_scalable(scalable);
}

struct lane {
	pthread_t thread;
	struct node *tx, *rx;
	char *out, *in;
};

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

static void run_lanes(struct lane *lanes)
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

TEST(threads_pass_messages_around_the_contexts_of_one_endpoint)
{
	struct scalable *scalable = open_scalable(FI_SOURCE);
	struct lane lanes[CONTEXTS];

	for (int i = 0; i < CONTEXTS; i++) {
		lanes[i] = (struct lane){ .tx = &scalable->tx[i], .rx = &scalable->rx[i] };
		aim(lanes[i].tx, scalable, (i + 1) % CONTEXTS);
	}
	run_lanes(lanes);
	close_scalable(scalable);
}

/* Endpoints with a CQ each, on one transmit and one receive context. */
struct sharers {
	struct node *home;
	struct fid_stx *stx;
	struct node inbox; /* only its ep, for posting */
	struct node eps[CONTEXTS];
};

static struct sharers *open_sharers(uint64_t caps)
{
	struct sharers *sharers = zeroed(sizeof(*sharers));
	struct node *home = sharers->home = open_home(caps);

	home->info->ep_attr->tx_ctx_cnt = home->info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	OK(fi_stx_context(home->domain, home->info->tx_attr, &sharers->stx, NULL));
	OK(fi_srx_context(home->domain, home->info->rx_attr, &sharers->inbox.ep, NULL));
	for (struct node *node = sharers->eps; node < sharers->eps + CONTEXTS; node++) {
		OK(fi_endpoint(home->domain, home->info, &node->ep, NULL));
		OK(fi_ep_bind(node->ep, &sharers->stx->fid, 0));
		OK(fi_ep_bind(node->ep, &sharers->inbox.ep->fid, 0));
		OK(fi_ep_bind(node->ep, &home->av->fid, 0));
		dress(node, home, FI_TRANSMIT | FI_RECV);
		node->name = name_of(node->ep);
	}
	return sharers;
}

static void close_sharers(struct sharers *sharers)
{
	for (int i = 0; i < CONTEXTS; i++)
		undress(&sharers->eps[i]);
	OK(fi_close(&sharers->stx->fid));
	OK(fi_close(&sharers->inbox.ep->fid));
}

/* Waits for a shared receive, whose entry must come on this endpoint's CQ. */
static void await_on(struct node *node, struct op *op)
{
	struct op entry;

	NEXT_ENTRY(node, &entry);
	CHECK(entry.entry.op_context == op);
	dispatch(&entry);
}

static void leave_entries(struct sharers *sharers)
{
	for (int i = 0; i < CONTEXTS; i++)
		sharers->eps[i].options.attention = PROGRESS_ONLY;
}

TEST_WITH(SHORT, a_shared_receive_completes_on_the_endpoint_that_its_message_came_to)
{
	struct sharers *sharers = open_sharers(SOURCES);
	struct node *sender = OPEN(), *other = OPEN();
	struct message *decoy = post_receive_from(
		&sharers->inbox, node_insert(sharers->home, &other->name), SMALL, 0);

	for (int i = 0; i < 2 * CONTEXTS; i++) {
		struct node *node = &sharers->eps[i % CONTEXTS];
		bool unexpected = i < CONTEXTS;

		introduce(sender, node);
		node->options.attention = PROGRESS_ONLY;
		FOR_EACH_KIND_OF_SIZE(size) {
			struct message *send = unexpected ? post_send(sender, size, 0) : NULL,
				       *receive;

			await_unexpected(node, unexpected);
			receive = post_receive_from(&sharers->inbox, node->peer, size, 0);
			send = send ? send : post_send(sender, size, 0);
			await_on(node, &receive->op);
			AWAIT_MESSAGE(receive);
			AWAIT(&send->op);
			CHECK_EQ(receive->op.source, 1);
		}
		node->options.attention = DISPATCH;
		transfer(node, sender, LARGE);
	}
	CHECK(!decoy->op.done);
	close_sharers(sharers);
}

TEST(a_shared_context_peeks_claims_and_cancels)
{
	struct sharers *sharers = open_sharers(0);
	struct node *sender = OPEN(), *node = &sharers->eps[1];
	struct fid_ep *srx = sharers->inbox.ep;
	struct op peek = { 0 }, miss = { 0 };
	char *buf = zeroed(LARGE);
	struct fi_msg_tagged msg = {
		&(struct iovec){ buf, LARGE }, NULL, 1, FI_ADDR_UNSPEC, 5, 0, &peek, 0
	};
	struct message *send, *cancelled = post_receive(&sharers->inbox, SMALL, 6);

	leave_entries(sharers);
	introduce(sender, node);
	send = post_send(sender, LARGE, 5);
	await_unexpected(node, 1);
	OK(fi_trecvmsg(srx, &msg, FI_PEEK | FI_CLAIM));
	await_on(node, &peek);
	CHECK_EQ(peek.entry.len, LARGE);
	peek.done = false;
	OK(fi_trecvmsg(srx, &msg, FI_CLAIM));
	await_on(node, &peek);
	CHECK_PATTERN(buf, LARGE, 5);
	AWAIT(&send->op);

	msg.context = &miss;
	OK(fi_trecvmsg(srx, &msg, FI_PEEK));
	await_on(&sharers->eps[0], &miss);
	CHECK_EQ(miss.entry.err, FI_ENOMSG);
	undress(&sharers->eps[0]);
	OK(fi_cancel(&srx->fid, &cancelled->op));
	await_on(node, &cancelled->op);
	CHECK_EQ(cancelled->op.entry.err, FI_ECANCELED);
	close_sharers(sharers);
}

TEST(one_shared_multi_receive_buffer_takes_the_messages_of_all)
{
	struct sharers *sharers = open_sharers(0);
	struct iovec buffer = { zeroed(CONTEXTS + 1), CONTEXTS };
	struct node *sender = OPEN();
	struct op entry;

	leave_entries(sharers);
	OK(fi_setopt(&sharers->inbox.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &(size_t){ 1 }, sizeof(size_t)));
	OK(fi_recvmsg(sharers->inbox.ep, &(struct fi_msg){ &buffer, NULL, 1, 0, NULL, 0 },
		      FI_MULTI_RECV));
	for (int i = 0; i < CONTEXTS; i++) {
		POST(fi_inject(sender->ep, &"abc"[i], 1,
			       node_insert(sender, &sharers->eps[i].name)));
		NEXT_ENTRY(&sharers->eps[i], &entry);
		CHECK_EQ(!!(entry.entry.flags & FI_MULTI_RECV), i == CONTEXTS - 1);
	}
	CHECK(strcmp(buffer.iov_base, "abc") == 0);
	close_sharers(sharers);
}

TEST(an_endpoint_that_closes_takes_only_its_own_messages_and_returns_the_buffers)
{
	struct sharers *sharers = open_sharers(0);
	struct node *sender = OPEN(), *leaving = &sharers->eps[0], *staying = &sharers->eps[1];
	struct op send = { 0 }, receive = { 0 };
	void *in = mirrored(ENDLESS, 0);
	struct message *lost;

	introduce(sender, staying);
	AWAIT(&post_send(sender, SMALL, 1)->op);
	introduce(sender, leaving);
	AWAIT(&post_send(sender, SMALL, 2)->op);
	POST(fi_trecv(sharers->inbox.ep, in, ENDLESS, NULL, FI_ADDR_UNSPEC, 3, 0, &receive));
	POST(fi_tsend(sender->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, sender->peer, 3, &send));
	await_bulk(leaving);
	undress(leaving);
	forbid(in, ENDLESS);
	AWAIT_ERROR(&receive, FI_ECANCELED);
	AWAIT_ERROR(&send, FI_ESHUTDOWN);
	lost = post_receive(&sharers->inbox, SMALL, 2);
	AWAIT_MESSAGE(post_receive(&sharers->inbox, SMALL, 1));
	CHECK(!lost->op.done);
	close_sharers(sharers);
}

TEST(a_scalable_endpoint_can_transmit_on_its_own_and_share_its_receives)
{
	struct sharers *sharers = open_sharers(SOURCES);
	struct scalable *scalable = open_bare(sharers->home, CONTEXTS, FI_SHARED_CONTEXT);
	struct node whole = { .ep = scalable->sep };
	fi_addr_t own = node_insert(sharers->home, &scalable->name);
	struct message *send, *receive = post_receive_from(&sharers->inbox, own, LARGE, 1);

	OK(fi_scalable_ep_bind(scalable->sep, &sharers->inbox.ep->fid, 0));
	dress(&whole, sharers->home, FI_RECV);
	open_tx(scalable, 2);
	send = post_send_to(&scalable->tx[2], own, LARGE, 1);
	AWAIT_MESSAGE(receive);
	AWAIT(&send->op);
	CHECK_EQ(receive->op.source, own);
	undress(&scalable->tx[2]);
	undress(&whole);
	close_sharers(sharers);
}

/* As Sandia OpenSHMEM does. */
TEST(a_shared_transmit_context_may_be_bound_late_and_closed_early)
{
	PAIR(a, b);
	struct fid_stx *stx;

	OK(fi_stx_context(a->domain, NULL, &stx, NULL));
	OK(fi_ep_bind(a->ep, &stx->fid, 0));
	OK(fi_close(&stx->fid));
	exchange(a, b);
}

TEST(a_shared_context_refuses_misuse_and_logs_it)
{
	set("FI_LOG_LEVEL", "warn");
	struct sharers *sharers = open_sharers(0);
	struct node *home = sharers->home;
	struct fid_ep *srx = sharers->inbox.ep, *ep;
	struct fid_av *av;

	CHECK_EQ(fi_close(&srx->fid), -FI_EBUSY);
	CHECK_EQ(fi_ep_bind(sharers->eps[0].ep, &sharers->stx->fid, 0), -FI_EINVAL);
	CHECK_EQ(fi_recv(sharers->eps[0].ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL), -FI_EOPNOTSUPP);
	CHECK_EQ(logged("receives go to its shared context"), 1);
	CHECK_EQ(fi_inject(srx, NULL, 0, 0), -FI_EOPNOTSUPP);
	CHECK_EQ(fi_getname(&srx->fid, NULL, &(size_t){ 0 }), -FI_EINVAL);
	CHECK_EQ(fi_ep_bind(home->ep, &srx->fid, 0), -FI_EOPBADSTATE);
	CHECK_EQ(fi_srx_context(home->domain, &(struct fi_rx_attr){ .iov_limit = 1000 }, &ep, NULL),
		 -FI_EINVAL);
	OK(fi_av_open(home->domain, &(struct fi_av_attr){ 0 }, &av, NULL));
	OK(fi_endpoint(home->domain, home->info, &ep, NULL));
	OK(fi_ep_bind(ep, &av->fid, 0));
	OK(fi_ep_bind(ep, &home->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_ep_bind(ep, &srx->fid, 0));
	CHECK_EQ(fi_ep_bind(ep, &srx->fid, 0), -FI_EINVAL);
	CHECK_EQ(fi_enable(ep), -FI_EINVAL);
	CHECK_EQ(logged("need one address vector"), 1);
	OK(fi_close(&ep->fid));
	OK(fi_close(&av->fid));
	close_sharers(sharers);
}

TEST(threads_post_to_one_shared_receive_context)
{
	struct sharers *sharers = open_sharers(FI_SOURCE);
	struct lane lanes[CONTEXTS];

	for (int i = 0; i < CONTEXTS; i++) {
		lanes[i] = (struct lane){ .tx = &sharers->eps[i], .rx = &sharers->inbox };
		lanes[i].tx->peer =
			node_insert(sharers->home, &sharers->eps[(i + 1) % CONTEXTS].name);
	}
	run_lanes(lanes);
	close_sharers(sharers);
}
