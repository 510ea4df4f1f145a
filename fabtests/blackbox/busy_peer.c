/* While an endpoint talks to one peer, the udp link gives that peer a socket. Nothing may notice.
 */
#include <sys/socket.h>

#include "harness/test.h"

#define SEARCHED_FDS 64

static bool has_socket_connected_to(const struct name *name)
{
	for (int fd = 0; fd < SEARCHED_FDS; fd++) {
		struct name peer = { 0 };
		socklen_t len = sizeof(peer.bytes);

		if (getpeername(fd, (struct sockaddr *)peer.bytes, &len))
			continue;
		peer.len = len;
		if (same_name(&peer, name))
			return true;
	}
	return false;
}

static void talk_until_dedicated(struct node *node, struct node *peer)
{
	int64_t began_ms = now_ms();

	do {
		CHECK_THAT(now_ms() - began_ms, <, patience_ms());
		transfer(node, peer, 8);
		transfer(peer, node, 8);
	} while (!has_socket_connected_to(&peer->name));
}

TEST_WITH(UDP_LINK | NETWORK_PATH, the_thread_takes_over_the_busy_peer)
{
	PAIR(a, b);

	for (int round = 0; round < 20; round++) {
		talk_until_dedicated(a, b);
		struct message *receive = post_receive(a, LARGE, 1);

		a->options.attention = NO_CALLS;
		AWAIT(&post_send(b, LARGE, 1)->op);
		a->options.attention = DISPATCH;
		await_message(HERE, receive);
	}
}

TEST_WITH(UDP_LINK | NETWORK_PATH, a_stranger_is_heard_meanwhile)
{
	set("FI_TERN_PROGRESS_THREAD", "off");
	PAIR(a, b);
	struct node *stranger = OPEN();

	talk_until_dedicated(a, b);
	stranger->peer = node_insert(stranger, &a->name);
	transfer(stranger, a, 8);
	transfer(b, a, 8);
}

/* From three endpoints on, a domain finds arrivals through epoll. */
TEST_WITH(UDP_LINK | NETWORK_PATH, the_busy_peer_is_heard_once_the_domain_has_many_endpoints)
{
	set("FI_TERN_PROGRESS_THREAD", "off");
	PAIR(a, b);

	talk_until_dedicated(a, b);
	for (int i = 0; i < 4; i++)
		OPEN(.sibling = a);
	run_for(100);
	transfer(b, a, 8);
}

TEST_WITH(UDP_LINK | NETWORK_PATH, a_successor_under_the_busy_peers_name_works_both_ways)
{
	set("FI_TERN_PROGRESS_THREAD", "off");
	PAIR(a, b);
	struct name name = b->name;

	talk_until_dedicated(a, b);
	node_close(b);
	b = OPEN(.name = name);
	b->peer = node_insert(b, &a->name);
	exchange(b, a);
}
