/* Who a message goes to, and whom it is credited to. */
#include <netinet/in.h>
#include <unistd.h>

#include "harness/test.h"

static fi_addr_t source_of_next(struct node *from, struct node *to, size_t len)
{
	struct message *receive = post_receive(to, len, 1);

	AWAIT(&post_send(from, len, 1)->op);
	AWAIT_MESSAGE(receive);
	return receive->op.source;
}

TEST(an_endpoint_can_address_itself)
{
	struct node *node = OPEN();

	node->peer = node_insert(node, &node->name);
	exchange(node, node);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, ipv6_carries_messages)
{
	if (access("/proc/net/if_inet6", F_OK))
		skip("the kernel has no IPv6");
	PAIR(a, b, .addr_format = FI_SOCKADDR_IN6, .caps = FI_SOURCE);

	CHECK_EQ(a->name.len, sizeof(struct sockaddr_in6));
	exchange(a, b);
	CHECK_EQ(source_of_next(a, b, SMALL), b->peer);
}

TEST(both_sides_may_send_first_at_once)
{
	PAIR(a, b, .attention = NO_CALLS);
	struct message *sends[] = { post_send(a, MEDIUM, 1), post_send(b, MEDIUM, 2) };

	a->options.attention = b->options.attention = DISPATCH;
	AWAIT_MESSAGE(post_receive(b, MEDIUM, 1));
	AWAIT_MESSAGE(post_receive(a, MEDIUM, 2));
	AWAIT(&sends[0]->op);
	AWAIT(&sends[1]->op);
	CHECK(node_stats(a).deaths == 0 && node_stats(b).deaths == 0);
}

TEST(fi_source_names_each_sender)
{
	struct node *server = OPEN(.caps = FI_SOURCE), *clients[3];

	for (size_t i = 0; i < COUNT_OF(clients); i++) {
		clients[i] = OPEN();
		introduce(clients[i], server);
	}
	FOR_EACH_KIND_OF_SIZE(size) {
		for (size_t i = 0; i < COUNT_OF(clients); i++)
			CHECK_EQ(source_of_next(clients[i], server, size), i);
	}
}

TEST(an_unknown_sender_is_served_and_named_once_inserted)
{
	struct node *server = OPEN(.caps = FI_SOURCE | FI_DIRECTED_RECV), *client = OPEN();
	struct message *waiting;

	client->peer = node_insert(client, &server->name);
	CHECK_EQ(source_of_next(client, server, LARGE), FI_ADDR_NOTAVAIL);
	post_send(client, SMALL, 2);
	await_unexpected(server, 1);

	server->peer = node_insert(server, &client->name);
	waiting = post_receive_from(server, server->peer, SMALL, 2);
	AWAIT_MESSAGE(waiting);
	CHECK_EQ(waiting->op.source, server->peer);
	exchange(server, client);
}

TEST(fi_source_err_hands_over_an_address_to_insert)
{
	struct node *server = OPEN(.caps = FI_SOURCE | FI_SOURCE_ERR, .attention = PROGRESS_ONLY);
	struct node *client = OPEN();
	struct message *receive = post_receive(server, SMALL, 1);
	struct name sender = { 0 };
	struct fi_cq_err_entry error = { .err_data = sender.bytes,
					 .err_data_size = sizeof(sender.bytes) };

	client->peer = node_insert(client, &server->name);
	post_send(client, SMALL, 1);
	WAIT_UNTIL(fi_cq_readerr(server->cq, &error, 0) == 1);
	CHECK_EQ(error.err, FI_EADDRNOTAVAIL);
	CHECK(error.op_context == &receive->op && error.len == SMALL);
	CHECK_PATTERN(receive->buf, SMALL, 1);
	sender.len = error.err_data_size;
	CHECK(same_name(&sender, &client->name));

	server->options.attention = DISPATCH;
	server->peer = node_insert(server, &sender);
	CHECK_EQ(source_of_next(client, server, SMALL), server->peer);
}

TEST(an_address_inserted_twice_reaches_one_peer_in_order)
{
	PAIR(a, b);
	fi_addr_t again = node_insert(a, &b->name);

	for (size_t len = 0; len < 20; len++)
		post_send_to(a, len % 2 ? again : a->peer, len, 1);
	for (size_t len = 0; len < 20; len++)
		AWAIT_MESSAGE(post_receive(b, len, 1));

	OK(fi_av_remove(a->av, &a->peer, 1, 0));
	a->peer = again;
	exchange(a, b);
}

TEST(a_reused_index_gets_nothing_of_its_former_peer)
{
	struct node *node = OPEN(.caps = FI_SOURCE | FI_DIRECTED_RECV);
	struct node *former = OPEN(), *heir = OPEN();
	struct message *in_flight, *for_heir, *from_former;
	fi_addr_t index;

	introduce(node, former);
	index = node->peer;
	in_flight = post_send(node, LARGE, 1);
	post_send(former, 10, 2);
	await_unexpected(former, 1);
	await_unexpected(node, 1);

	OK(fi_av_remove(node->av, &index, 1, 0));
	CHECK_EQ(fi_tinject(node->ep, NULL, 0, index, 1), -FI_EINVAL);
	introduce(node, heir);
	CHECK_EQ(node->peer, index);

	for_heir = post_receive_from(node, index, 20, 2);
	post_send(former, 30, 2);
	await_unexpected(node, 2);
	post_send(heir, 20, 2);
	AWAIT_MESSAGE(for_heir);
	from_former = post_receive(node, 10, 2);
	AWAIT_MESSAGE(from_former);
	CHECK_EQ(from_former->op.source, FI_ADDR_NOTAVAIL);

	AWAIT_MESSAGE(post_receive(former, LARGE, 1));
	AWAIT(&in_flight->op);
	exchange(node, heir);
	CHECK(node_stats(heir).unexpected_msgs == 0 && node_stats(former).unexpected_msgs == 0);
}

TEST(one_bad_address_does_not_spoil_the_others)
{
	struct node *node = OPEN(), *first = OPEN(), *last = OPEN();
	size_t len = first->name.len;
	char *names = zeroed(3 * len);
	fi_addr_t addrs[3];
	int errors[3];

	memcpy(names, first->name.bytes, len);
	memcpy(names + 2 * len, last->name.bytes, len);
	CHECK_EQ(fi_av_insert(node->av, names, 3, addrs, FI_SYNC_ERR, errors), 2);
	CHECK(!errors[0] && errors[1] && !errors[2] && addrs[1] == FI_ADDR_NOTAVAIL);
	node->peer = addrs[0];
	transfer(node, first, SMALL);
	node->peer = addrs[2];
	transfer(node, last, SMALL);
}
