/* Scalable endpoints. */
#include <netinet/in.h>
#include <rdma/fi_trigger.h>
#include <stdlib.h>

#include "harness/contexts.h"

#define KEY 9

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

TEST(rma_waits_for_a_receive_context_that_has_closed)
{
	struct scalable *scalable = open_scalable(0);
	struct node *writer = open_home(0);
	char *target = zeroed(SMALL);
	struct op write = { 0 };

	node_expose(scalable->home, target, SMALL, FI_REMOTE_WRITE, KEY);
	aim(writer, scalable, 1);
	undress(&scalable->rx[1]);
	POST(fi_write(writer->ep, "x", 1, NULL, writer->peer, 0, KEY, &write));
	settle();
	CHECK(!write.done);
	open_rx(scalable, 1);
	AWAIT(&write);
	node_withdraw(scalable->home);
	CHECK_EQ(*target, 'x');
	close_scalable(scalable);
}

TEST(fenced_injects_leave_after_their_context_has_closed)
{
	struct scalable *scalable = open_scalable(0);
	struct node *peer = open_home(0), *tx = &scalable->tx[1];
	fi_addr_t to_peer = node_insert(scalable->home, &peer->name);
	char *target = zeroed(SMALL);
	struct fi_msg_rma flag = { &(struct iovec){ "b", 1 },	      NULL, 1,	  to_peer,
				   &(struct fi_rma_iov){ 1, 1, KEY }, 1,    NULL, 0 };

	node_expose(peer, target, SMALL, FI_REMOTE_WRITE, KEY);
	OK(fi_inject_write(tx->ep, "a", 1, to_peer, 0, KEY));
	OK(fi_writemsg(tx->ep, &flag, FI_INJECT | FI_FENCE));
	OK(fi_tinject(tx->ep, NULL, 0, to_peer, 1));
	undress(tx);
	AWAIT_MESSAGE(post_receive(peer, 0, 1));
	close_scalable(scalable);
	node_withdraw(peer);
	CHECK(strcmp(target, "ab") == 0);
}

/* Deferred work that starts at once, and counts on done. */
static void defer(struct node *node, enum fi_op_type type, void *buf, size_t len, uint64_t tag,
		  struct fid_cntr *done)
{
	struct fi_deferred_work *work = zeroed(sizeof(*work));
	struct fi_op_tagged op = {
		node->ep, { &(struct iovec){ buf, len }, NULL, 1, node->peer, tag, 0, NULL, 0 }, 0
	};

	*work = (struct fi_deferred_work){
		.triggering_cntr = done, .completion_cntr = done, .op_type = type, .op.tagged = &op
	};
	OK(fi_control(&node->domain->fid, FI_QUEUE_WORK, work));
}

TEST(deferred_work_counts_nothing_when_its_context_closes)
{
	struct scalable *scalable = open_scalable(FI_TRIGGER);
	struct node *peer = open_home(0), *rx = &scalable->rx[1], *tx = &scalable->tx[2];
	struct op send = { 0 };
	struct fid_cntr *done;

	OK(fi_cntr_open(rx->domain, &(struct fi_cntr_attr){ 0 }, &done, NULL));
	aim(peer, scalable, 1);
	defer(rx, FI_OP_TRECV, zeroed(SMALL), SMALL, 1, done);
	defer(rx, FI_OP_TRECV, mirrored(ENDLESS, 0), ENDLESS, 2, done);
	POST(fi_tsend(peer->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, peer->peer, 2, &send));
	await_bulk(rx);
	undress(rx);
	CHECK_EQ(fi_cntr_read(done), 0);
	CHECK_EQ(fi_cntr_readerr(done), 0);
	OK(fi_cancel(&peer->ep->fid, &send));
	AWAIT_ERROR(&send, FI_ECANCELED);

	tx->peer = node_insert(scalable->home, &peer->name);
	defer(tx, FI_OP_TSEND, zeroed(LARGE), LARGE, 3, done);
	await_unexpected(peer, 1);
	undress(tx);
	settle();
	CHECK_EQ(fi_cntr_read(done), 0);
	CHECK_EQ(fi_cntr_readerr(done), 0);
	OK(fi_close(&done->fid));
	close_scalable(scalable);
}

TEST(an_alias_keeps_only_its_own_context_open)
{
	struct scalable *scalable = open_scalable(0);
	struct fid_ep *alias = NULL, *second = NULL, *of_sep = NULL;

	OK(fi_ep_alias(scalable->tx[0].ep, &alias, FI_TRANSMIT));
	OK(fi_ep_alias(alias, &second, FI_TRANSMIT));
	OK(fi_ep_alias(scalable->sep, &of_sep, FI_TRANSMIT));
	undress(&scalable->rx[0]);
	OK(fi_close(&alias->fid));
	CHECK_EQ(fi_close(&scalable->tx[0].ep->fid), -FI_EBUSY);
	OK(fi_close(&second->fid));
	for (int i = 0; i < CONTEXTS; i++) {
		undress(&scalable->tx[i]);
		undress(&scalable->rx[i]);
	}
	CHECK_EQ(fi_close(&scalable->sep->fid), -FI_EBUSY);
	OK(fi_close(&of_sep->fid));
	close_scalable(scalable);
}

TEST(a_context_has_the_capabilities_that_it_asks_for_and_no_more_than_its_endpoint)
{
	struct scalable *scalable = open_bare(open_home(SOURCES), CONTEXTS, CONTEXTS);
	struct node *peer = open_home(0), *rx = &scalable->rx[1];
	struct fi_rx_attr attr = { .caps = FI_TAGGED | FI_TRIGGER };
	fi_addr_t other = node_insert(scalable->home, &scalable->name);
	struct op write = { 0 }, read = { 0 };
	struct message *receive;
	char byte = 0;

	CHECK_EQ(fi_rx_context(scalable->sep, 1, &attr, &rx->ep, NULL), -FI_EINVAL);
	CHECK_EQ(fi_tx_context(scalable->sep, 1, &(struct fi_tx_attr){ .caps = attr.caps }, &rx->ep,
			       NULL),
		 -FI_EINVAL);
	attr.caps = FI_TAGGED | FI_RMA | FI_REMOTE_READ;
	OK(fi_rx_context(scalable->sep, 1, &attr, &rx->ep, NULL));
	CHECK_EQ(attr.caps, FI_TAGGED | FI_RECV | FI_RMA | FI_REMOTE_READ);
	CHECK_EQ(attr.iov_limit, scalable->home->info->rx_attr->iov_limit);
	dress(rx, scalable->home, FI_RECV);
	node_expose(scalable->home, zeroed(SMALL), SMALL, REMOTE_ACCESS, KEY);
	aim(peer, scalable, 1);
	receive = post_receive_from(rx, other, SMALL, 1);
	AWAIT(&post_send(peer, SMALL, 1)->op);
	AWAIT_MESSAGE(receive);
	POST(fi_read(peer->ep, &byte, 1, NULL, peer->peer, 0, KEY, &read));
	AWAIT(&read);
	POST(fi_write(peer->ep, &byte, 1, NULL, peer->peer, 0, KEY, &write));
	AWAIT_ERROR(&write, FI_EACCES);

	undress(rx);
	attr = (struct fi_rx_attr){ 0 };
	OK(fi_rx_context(scalable->sep, 1, &attr, &rx->ep, NULL));
	CHECK_EQ(attr.caps, scalable->home->info->rx_attr->caps);
	dress(rx, scalable->home, FI_RECV);
	write.done = false;
	POST(fi_write(peer->ep, &byte, 1, NULL, peer->peer, 0, KEY, &write));
	AWAIT(&write);
	close_scalable(scalable);
}

TEST(contexts_take_the_attributes_of_mpich)
{
	struct scalable *scalable = open_bare(open_home(FI_DIRECTED_RECV), 1, 1);
	struct node *home = scalable->home, *tx = scalable->tx, *rx = scalable->rx;
	struct fi_tx_attr tx_attr = *home->info->tx_attr;
	struct fi_rx_attr rx_attr = *home->info->rx_attr;

	tx_attr.op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
	tx_attr.caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_NAMED_RX_CTX;
	rx_attr.caps = tx_attr.caps | FI_DIRECTED_RECV | FI_MULTI_RECV | REMOTE_ACCESS;
	OK(fi_tx_context(scalable->sep, 0, &tx_attr, &tx->ep, NULL));
	OK(fi_rx_context(scalable->sep, 0, &rx_attr, &rx->ep, NULL));
	CHECK_EQ(tx_attr.caps, home->info->tx_attr->caps);
	CHECK_EQ(tx_attr.op_flags, FI_COMPLETION | FI_DELIVERY_COMPLETE);
	CHECK_EQ(rx_attr.caps, home->info->rx_attr->caps);
	dress(tx, home, FI_TRANSMIT);
	dress(rx, home, FI_RECV);
	aim(tx, scalable, 0);
	transfer(tx, rx, LARGE);
	close_scalable(scalable);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, a_transmit_context_has_its_own_class_if_it_precedes_the_ports)
{
	use_short_timeout();
	struct scalable *scalable = zeroed(sizeof(*scalable));
	struct node *home = open_home(0), *peer = OPEN(.tclass = FI_TC_SCAVENGER);
	struct fi_tx_attr attr = { .tclass = FI_TC_NETWORK_CTRL + 1 };
	struct node *early = &scalable->tx[1], *late = &scalable->tx[0];

	home->info->ep_attr->tx_ctx_cnt = 2;
	home->info->tx_attr->tclass = FI_TC_BULK_DATA;
	OK(fi_scalable_ep(home->domain, home->info, &scalable->sep, NULL));
	OK(fi_scalable_ep_bind(scalable->sep, &home->av->fid, 0));
	CHECK_EQ(fi_tx_context(scalable->sep, 1, &attr, &early->ep, NULL), -FI_EINVAL);
	attr.tclass = FI_TC_SCAVENGER;
	OK(fi_tx_context(scalable->sep, 1, &attr, &early->ep, NULL));
	CHECK_EQ(attr.tclass, FI_TC_SCAVENGER);
	dress(early, home, FI_TRANSMIT);
	OK(fi_tx_context(scalable->sep, 0, &attr, &late->ep, NULL));
	CHECK_EQ(attr.tclass, FI_TC_BULK_DATA);
	dress(late, home, FI_TRANSMIT);
	drop_packets("input", "ip dscp != 8");
	early->peer = node_insert(home, &peer->name);
	transfer(early, peer, SMALL);
	close_scalable(scalable);
}

TEST_WITH(UDP_LINK, a_context_that_the_peer_lacks_is_not_taken_for_its_neighbour)
{
	set("FI_TERN_PORT_RANGE", "21000-21999");
	struct node *sender = open_home(0), *home = open_home(0), *neighbour;
	struct name name = home->name;
	struct sockaddr_in *addr = (struct sockaddr_in *)name.bytes;
	struct scalable *scalable;
	struct message *receive, *send;
	struct op write = { 0 };
	char *target = zeroed(SMALL);

	((struct sockaddr_in *)home->info->src_addr)->sin_port = htons(22000);
	scalable = open_bare(home, 2, 2);
	addr->sin_port = htons(22002);
	neighbour = OPEN(.name = name);
	node_expose(neighbour, target, SMALL, FI_REMOTE_WRITE, KEY);
	receive = post_receive(neighbour, SMALL, 1);
	aim(sender, scalable, 2);
	send = post_send(sender, SMALL, 1);
	AWAIT_ERROR(&send->op, FI_EINVAL);
	CHECK(strstr(send->op.error_text, "not the receive context that was named"));
	/* This one finds the connection made. */
	POST(fi_write(sender->ep, "x", 1, NULL, sender->peer, 0, KEY, &write));
	AWAIT_ERROR(&write, FI_EINVAL);
	CHECK(!receive->op.done);
	AWAIT(&post_send_to(sender, node_insert(sender, &name), SMALL, 1)->op);
	AWAIT_MESSAGE(receive);
	node_withdraw(neighbour);
	CHECK_EQ(*target, 0);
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
