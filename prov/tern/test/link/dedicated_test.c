/* The udp link's second socket, for a peer that gets nearly all of its sends. */
#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "support.h"

static struct tern_link_settings settings;
static struct node *a, *b, *c;

TestSuite(dedicated, .fini = close_nodes);

static void open_three(const char *host)
{
	settings = udp_settings_or_skip(host);
	a = node_open(&settings);
	b = node_open(&settings);
	c = node_open(&settings);
}

static int dedicated_fd(void)
{
	return tern_udp_of(a->link)->dedicated.fd;
}

static void send_many(struct node *from, struct node *to, uint32_t count)
{
	while (count--) {
		send_one(from, to, 0, 64);
		await_total(from, to, to->total + 1);
	}
}

static void settle(struct node *node)
{
	while (!node->link->ops->arm(node->link)) {
		node_poll(node);
		be_patient();
	}
	cr_assert(node->link->fd_always_armed);
}

/* Checks which of a's sockets gets the peer's datagram, and that it names its sender. */
static void expect_arrival_on(int fd, struct node *peer)
{
	send_one(peer, a, 0, 64);
	cr_assert(is_readable(fd, 30000));
	await_total(a, a, a->total + 1);
	cr_assert_arr_eq(&a->last.from, &peer->link->name, TERN_ADDR_MAX);
}

ON_BOTH_FAMILIES(dedicated, it_takes_the_busy_peer_alone_and_keeps_our_name)
{
	open_three(host);
	make_busy_peer(a, b);
	expect_arrival_on(dedicated_fd(), b);
	expect_arrival_on(a->link->fd, c);
	send_many(a, b, 1);
	send_many(a, c, 1);
	cr_assert_arr_eq(&b->last.from, &a->link->name, TERN_ADDR_MAX);
	cr_assert_arr_eq(&c->last.from, &a->link->name, TERN_ADDR_MAX);
	cr_assert_not(a->link->fd_always_armed);
}

Test(dedicated, a_watched_link_or_one_with_many_peers_has_one_socket)
{
	open_three(IPV4);
	send_many(a, b, 200);
	a->link->unwatched = true;
	for (int i = 0; i < 100; i++) {
		send_many(a, c, 3);
		send_many(a, b, 3);
	}
	cr_assert_eq(dedicated_fd(), -1);
}

ON_BOTH_FAMILIES(dedicated, it_moves_to_a_new_busy_peer_without_loss)
{
	open_three(host);
	make_busy_peer(a, b);
	send_one(b, a, 1, 64);
	for (uint32_t id = 0; id < 100; id++)
		send_one(a, c, id, 64);
	await_total(a, a, 1);
	cr_assert_arr_eq(&a->last.from, &b->link->name, TERN_ADDR_MAX);
	await_total(a, c, 100);
	send_many(a, c, 1);
	expect_arrival_on(dedicated_fd(), c);
	expect_arrival_on(a->link->fd, b);
}

ON_BOTH_FAMILIES(dedicated, arming_first_hands_up_what_it_holds)
{
	open_three(host);
	for (uint32_t round = 0; round < 3; round++) {
		make_busy_peer(a, b);
		for (uint32_t id = 0; id < 50; id++)
			send_one(b, a, id, 64);
		cr_assert_not(a->link->ops->arm(a->link));
		settle(a);
		cr_assert_eq(a->total, round * 51 + 50);
		expect_arrival_on(a->link->fd, b);
	}
}

Test(dedicated, changing_sockets_keeps_the_order)
{
	uint32_t sent = 0;

	open_three(IPV4);
	for (int change = 0; change < 4; change++) {
		while (sent % 100 < 50)
			send_one(b, a, sent++, 64);
		if (change % 2) {
			cr_assert_not(a->link->ops->arm(a->link));
		} else {
			a->link->unwatched = true;
			for (int i = 0; i < 40; i++)
				send_one(a, b, 0, 64);
			cr_assert_not(a->link->fd_always_armed);
		}
		while (sent % 100)
			send_one(b, a, sent++, 64);
		await_total(a, a, sent);
	}
	for (uint32_t i = 0; i < sent; i++)
		REQUIRE(a->order[i] == i, "datagram %u came in place %u", a->order[i], i);
}

Test(dedicated, a_silent_busy_peer_costs_other_peers_no_turn)
{
	open_three(IPV4);
	make_busy_peer(a, b);
	await_total(a, a, 0);
	for (int i = 0; i < 100; i++)
		send_one(c, a, 0, 64);
	usleep(100);
	while (a->total < 100)
		cr_assert_gt(node_poll(a).count, 0);
}

Test(dedicated, neither_socket_starves_the_other)
{
	open_three(IPV4);
	make_busy_peer(a, b);
	await_total(a, a, 0);
	for (int i = 0; i < 100; i++) {
		send_one(b, a, 1, 64);
		send_one(c, a, 2, 64);
	}
	for (int i = 0; i < 4; i++) {
		usleep(100);
		cr_assert_not(node_poll(a).drained);
	}
	cr_assert(a->copies[1] && a->copies[1] == a->copies[2]);
}

Test(dedicated, drained_speaks_for_both_sockets)
{
	open_three(IPV4);
	make_busy_peer(a, b);
	for (uint32_t sent = 1; sent <= 1000; sent++) {
		send_one(sent % 2 ? b : c, a, 0, 64);
		REQUIRE(is_readable(sent % 2 ? dedicated_fd() : a->link->fd, 30000), "it was lost");
		while (!node_poll(a).drained)
			be_patient();
		REQUIRE(a->total == sent, "drained, with a datagram unread");
	}
}

ON_BOTH_FAMILIES(dedicated, the_busy_peers_closed_port_is_reported)
{
	struct tern_dest gone;

	open_three(host);
	make_busy_peer(a, b);
	gone = b->dest;
	node_close(b);
	for (uint32_t id = 0; id < 3; id++)
		send_run(a, &gone, id, 1, 64, 64);
	settle(a);
	cr_assert_eq(a->closed_ports, 3);
	cr_assert_arr_eq(&a->last.from, &gone.addr, TERN_ADDR_MAX);
	cr_assert_eq(a->link->send_errors, 0);
}

ON_BOTH_FAMILIES(dedicated, the_port_stays_ours_alone_until_we_close)
{
	union tern_sockaddr name;
	int other;

	open_three(host);
	make_busy_peer(a, b);
	name.addr = a->link->name;
	other = socket(name.any.sa_family, SOCK_DGRAM, 0);
	cr_assert(tern_udp_set_option(other, SOL_SOCKET, SO_REUSEPORT, 1));
	cr_assert(bind(other, &name.any, b->link->name_len) && errno == EADDRINUSE);
	node_close(a);
	cr_assert_eq(bind(other, &name.any, b->link->name_len), 0);
	close(other);
}

Test(dedicated, it_has_the_options_of_the_first)
{
	static const int options[][2] = {
		{ IPPROTO_IP, IP_TOS },		{ IPPROTO_IP, IP_MTU_DISCOVER },
		{ IPPROTO_UDP, UDP_GRO },	{ SOL_SOCKET, SO_RCVBUF },
		{ SOL_SOCKET, SO_TIMESTAMPNS },
	};

	open_three(IPV4);
	a->link->ops->close(a->link);
	cr_assert_eq(tern_link_open(a->domain, &a->device.addr, 26, &a->link), 0);
	make_busy_peer(a, b);
	for (size_t i = 0; i < TERN_COUNT_OF(options); i++) {
		int first = 0, second = 0;
		socklen_t len = sizeof(first);

		getsockopt(a->link->fd, options[i][0], options[i][1], &first, &len);
		getsockopt(dedicated_fd(), options[i][0], options[i][1], &second, &len);
		cr_assert(first && first == second, "option %zu", i);
	}
}

Test(dedicated, without_a_descriptor_the_first_socket_serves)
{
	struct rlimit limit, none;

	open_three(IPV4);
	a->link->unwatched = true;
	getrlimit(RLIMIT_NOFILE, &limit);
	none = (struct rlimit){ .rlim_cur = 0, .rlim_max = limit.rlim_max };
	setrlimit(RLIMIT_NOFILE, &none);
	send_many(a, b, 100);
	setrlimit(RLIMIT_NOFILE, &limit);
	cr_assert(a->link->fd_always_armed && !a->link->send_errors);
	expect_arrival_on(a->link->fd, b);
}

Test(dedicated, a_copy_of_it_takes_nothing_even_if_our_address_was_gone_at_the_release)
{
	int as_a_forked_child_has;

	enter_private_network();
	ip("address add 10.1.2.3/32 dev lo");
	open_three("10.1.2.3");
	make_busy_peer(a, b);
	as_a_forked_child_has = dup(dedicated_fd());
	ip("address delete 10.1.2.3/32 dev lo");
	settle(a);
	ip("address add 10.1.2.3/32 dev lo");
	expect_arrival_on(a->link->fd, b);
	close(as_a_forked_child_has);
}

Test(dedicated, a_link_local_busy_peer_does_not_tie_it_to_an_interface)
{
	struct tern_dest neighbour;
	union tern_sockaddr name;

	enter_private_network();
	open_three(IPV6);
	ip("link add near type veth peer name far");
	ip("link set near up");
	ip("link set far up");
	ip("address add fe80::1/64 dev near nodad");
	name.addr = b->link->name;
	inet_pton(AF_INET6, "fe80::2", &name.in6.sin6_addr);
	name.in6.sin6_scope_id = if_nametoindex("near");
	neighbour.addr = name.addr;
	a->link->unwatched = true;
	for (int i = 0; i < 40; i++)
		send_run(a, &neighbour, 0, 1, 64, 64);
	cr_assert_not(a->link->fd_always_armed);
	settle(a);
	make_busy_peer(a, b);
	expect_arrival_on(dedicated_fd(), b);
}

Test(dedicated, it_is_not_opened_in_another_network_namespace)
{
	open_three(IPV4);
	enter_private_network();
	a->link->unwatched = true;
	send_many(a, b, 100);
	cr_assert_eq(dedicated_fd(), -1);
}

Test(dedicated, the_fault_wrapper_passes_it_on)
{
	open_three(IPV4);
	settings.faults.reorder = 0.3;
	a = node_open(&settings);
	make_busy_peer(a, b);
	settle(a);
	expect_arrival_on(a->link->fd, b);
}
