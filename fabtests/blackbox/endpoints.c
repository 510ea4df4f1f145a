/* Many endpoints, at once or one after another. */
#include "harness/test.h"

#define RING 300

static void pass_around_a_ring(bool share_domain, bool share_cq, size_t count)
{
	struct message *sends[RING], *receives[RING];
	struct node *nodes[RING] = { OPEN(.caps = FI_SOURCE) };

	for (size_t i = 1; i < count; i++)
		nodes[i] = OPEN(.caps = FI_SOURCE, .sibling = share_domain ? nodes[0] : NULL,
				.share_cq = share_cq);
	for (size_t i = 0; i < count; i++)
		nodes[i]->peer = node_insert(nodes[i], &nodes[(i + 1) % count]->name);
	for (size_t i = 0; i < count; i++) {
		receives[i] = post_receive(nodes[(i + 1) % count], MEDIUM, i);
		sends[i] = post_send(nodes[i], MEDIUM, i);
	}
	for (size_t i = 0; i < count; i++) {
		AWAIT(&sends[i]->op);
		AWAIT_MESSAGE(receives[i]);
		CHECK_EQ(receives[i]->op.source,
			 share_domain ? nodes[(i + count - 1) % count]->peer : FI_ADDR_NOTAVAIL);
	}
}

TEST(hundreds_share_an_av_and_a_cq)
{
	pass_around_a_ring(true, true, RING);
}

TEST(hundreds_have_a_cq_each)
{
	pass_around_a_ring(true, false, RING);
}

TEST(dozens_have_a_domain_each)
{
	pass_around_a_ring(false, false, 48);
}

static void serve_clients(struct node *server, struct node *sibling, int count)
{
	for (int i = 0; i < count; i++) {
		struct node *client = OPEN(.sibling = sibling, .share_cq = true);
		struct op receive = { 0 };
		fi_addr_t addr = i % 2 ? node_insert(server, &client->name) : FI_ADDR_NOTAVAIL;

		POST(fi_recv(server->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &receive));
		POST(fi_inject(client->ep, NULL, 0, sibling->peer));
		AWAIT(&receive);
		node_close(client);
		if (addr != FI_ADDR_NOTAVAIL)
			OK(fi_av_remove(server->av, &addr, 1, 0));
	}
	WAIT_UNTIL(node_stats(server).peers == 0);
}

TEST(clients_that_come_and_go_leave_no_memory_behind)
{
	set("FI_TERN_IDLE_TIMEOUT", "200");
	PAIR(server, sibling);
	size_t level;

	serve_clients(server, sibling, 100);
	level = heap_bytes();
	serve_clients(server, sibling, 500);
	WAIT_UNTIL(heap_bytes() < level + 32 * KIB);
}
