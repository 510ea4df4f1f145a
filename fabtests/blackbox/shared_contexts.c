/* Shared transmit and receive contexts. */
#include "harness/contexts.h"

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

/* Leaves a shared buffer with room for one byte, after a message to this endpoint. */
static void nearly_fill(struct sharers *sharers, struct node *sender, struct node *to,
			struct op *op)
{
	struct iovec buffer = { zeroed(3), 3 };
	struct op entry;

	OK(fi_recvmsg(sharers->inbox.ep, &(struct fi_msg){ &buffer, NULL, 1, 0, op, 0 },
		      FI_MULTI_RECV));
	POST(fi_inject(sender->ep, "ab", 2, node_insert(sender, &to->name)));
	NEXT_ENTRY(to, &entry);
	CHECK(!(entry.entry.flags & FI_MULTI_RECV));
}

TEST(a_shared_buffer_that_is_too_full_is_released_where_its_last_message_came)
{
	struct sharers *sharers = open_sharers(0);
	struct node *sender = OPEN(), *eps = sharers->eps;
	struct op first = { 0 }, second = { 0 };

	leave_entries(sharers);
	OK(fi_setopt(&sharers->inbox.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
		     &(size_t){ 1 }, sizeof(size_t)));
	nearly_fill(sharers, sender, &eps[2], &first);
	nearly_fill(sharers, sender, &eps[1], &second);
	await_on(&eps[2], &first);
	CHECK_EQ(first.entry.flags, FI_MULTI_RECV);
	undress(&eps[1]);
	POST(fi_inject(sender->ep, "ab", 2, node_insert(sender, &eps[2].name)));
	await_on(&eps[0], &second);
	CHECK_EQ(second.entry.flags, FI_MULTI_RECV);
	close_sharers(sharers);
}

TEST(a_shared_context_takes_directed_receives_before_its_endpoint_is_enabled)
{
	set("FI_LOG_LEVEL", "warn");
	struct node *home = open_home(SOURCES), *sender = OPEN(), inbox = { 0 }, node = { 0 };
	fi_addr_t source = node_insert(home, &sender->name);
	struct message *receive;
	struct name name;

	OK(fi_srx_context(home->domain, home->info->rx_attr, &inbox.ep, NULL));
	/* The first endpoint is never enabled, and the second is bound in the other order. */
	for (int i = 0; i < 2; i++) {
		if (node.ep)
			OK(fi_close(&node.ep->fid));
		CHECK_EQ(fi_recv(inbox.ep, NULL, 0, NULL, source, NULL), -FI_EINVAL);
		OK(fi_endpoint(home->domain, home->info, &node.ep, NULL));
		OK(fi_ep_bind(node.ep, i ? &inbox.ep->fid : &home->av->fid, 0));
		OK(fi_ep_bind(node.ep, i ? &home->av->fid : &inbox.ep->fid, 0));
		receive = post_receive_from(&inbox, source, SMALL, i);
	}
	CHECK_EQ(logged("needs an endpoint with an address vector"), 2);
	dress(&node, home, FI_TRANSMIT | FI_RECV);
	name = name_of(node.ep);
	AWAIT(&post_send_to(sender, node_insert(sender, &name), SMALL, 1)->op);
	AWAIT_MESSAGE(receive);
	undress(&node);
	OK(fi_close(&inbox.ep->fid));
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
