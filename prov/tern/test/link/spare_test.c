/* The udp link while hosts that are off hold up its send buffer. */
#include <arpa/inet.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "support.h"

#define HOST "192.0.2.1"
#define HOSTS_OFF 200

static struct node *a, *b;

TestSuite(spare, .fini = close_nodes);

static void open_beside_hosts_that_are_off(void)
{
	struct tern_link_settings settings;

	enter_private_network();
	ip("link add near up type veth peer name far");
	ip("link set far up");
	ip("address add " HOST "/24 dev near");
	/* Neighbours are never given up on, so only the link can end the wait. */
	ip("ntable change name arp_cache dev near retrans 600000");
	settings = udp_settings_or_skip(HOST);
	settings.socket_buffer_bytes = 32 << 10;
	a = node_open(&settings);
	b = node_open(&settings);
}

static void send_to_hosts_that_are_off(void)
{
	for (uint32_t host = 0; host < HOSTS_OFF; host++) {
		union tern_sockaddr name = { b->link->name };
		struct tern_dest dest;

		name.in.sin_addr.s_addr = htonl(ntohl(name.in.sin_addr.s_addr) + 1 + host);
		dest = (struct tern_dest){ .addr = name.addr };
		send_run(a, &dest, 0, 1, 1000, 1000);
	}
}

Test(spare, hosts_that_are_off_do_not_block_a_healthy_one)
{
	open_beside_hosts_that_are_off();
	send_to_hosts_that_are_off();
	cr_assert_geq(tern_udp_of(a->link)->spare.fd, 0);
	for (uint32_t id = 0; id < 100; id++) {
		send_one(a, b, id, 64);
		await_total(a, b, id + 1);
		send_one(b, a, id, 64);
		await_total(b, a, id + 1);
	}
	cr_assert_arr_eq(&b->last.from, &a->link->name, TERN_ADDR_MAX);
}

Test(spare, a_closed_port_is_still_reported)
{
	struct tern_dest gone;

	open_beside_hosts_that_are_off();
	send_to_hosts_that_are_off();
	gone = (struct tern_dest){ .addr = b->link->name };
	node_close(b);
	send_run(a, &gone, 0, 1, 64, 64);
	await_count(a, a, &a->closed_ports, 1);
	cr_assert_eq(a->closed_ports, 1);
}

Test(spare, abandoning_the_link_frees_its_port)
{
	union tern_sockaddr name;
	int fd;

	open_beside_hosts_that_are_off();
	send_to_hosts_that_are_off();
	cr_assert_geq(tern_udp_of(a->link)->spare.fd, 0);
	name = (union tern_sockaddr){ a->link->name };
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	a->link->ops->abandon(a->link);
	cr_assert_eq(bind(fd, &name.any, a->link->name_len), 0);
	close(fd);
}

Test(spare, it_is_closed_again)
{
	open_beside_hosts_that_are_off();
	send_to_hosts_that_are_off();
	ip("neighbour flush dev near nud all");
	receive_at(a, tern_udp_of(a->link)->spare_until_ns);
	cr_assert_eq(tern_udp_of(a->link)->spare.fd, -1);
	send_one(a, b, 0, 64);
	await_total(a, b, 1);
}
