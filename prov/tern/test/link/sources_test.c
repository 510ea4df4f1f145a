/* Where the udp link's datagrams leave from: further ports, and the aliases of a wildcard. */
#include <arpa/inet.h>

#include "link/udp/udp.h"
#include "support.h"
#include "util/clock.h"

TestSuite(sources, .fini = close_nodes, .timeout = 60);

static uint16_t last_port(const struct node *node)
{
	union tern_sockaddr from = { node->last.from };

	return from.in.sin_port;
}

static uint32_t open_ports(struct node *node)
{
	uint32_t count = 0;

	for (size_t i = 0; i < TERN_SOURCE_PORTS; i++)
		count += tern_udp_of(node->link)->ports[i].fd >= 0;
	return count;
}

ON_BOTH_FAMILIES(sources, ports_open_on_use_and_close_after_it)
{
	struct tern_link_settings settings = udp_settings_or_skip(host);
	struct node *a = node_open(&settings), *b = node_open(&settings);
	uint16_t seen[TERN_SOURCE_PORTS];

	cr_assert_eq(open_ports(a), 0);
	for (uint32_t id = 0; id < 2 * TERN_SOURCE_PORTS; id++) {
		struct tern_dest dest = { .addr = b->link->name, .port = id % TERN_SOURCE_PORTS };

		send_run(a, &dest, 3 * id, 3, 1000, 1000);
		await_count(a, b, &b->total, 3 * id + 3);
		for (uint32_t port = 0; port < tern_min(id, TERN_SOURCE_PORTS); port++)
			REQUIRE((seen[port] == last_port(b)) == (port == dest.port), "port %u",
				port);
		seen[dest.port] = last_port(b);
	}
	cr_assert_eq(open_ports(a), TERN_SOURCE_PORTS - 1);
	for (uint64_t seconds = 0; seconds < 10; seconds++)
		receive_at(a, tern_clock_ns() + seconds * TERN_SECOND);
	cr_assert_eq(open_ports(a), 0);
}

static void check_wildcard(const char *host, const char *wildcard, const char *other)
{
	struct tern_link_settings settings = udp_settings_or_skip(host);
	struct node *client = node_open(&settings), *server = node_open(&settings);
	struct tern_dest called = { 0 }, back = { .addr = client->link->name };
	struct tern_addr local;

	server->link->ops->close(server->link);
	cr_assert_eq(tern_device_resolve(&server->device, wildcard, "7000", 0, NULL, &local), 0);
	cr_assert_eq(tern_link_open(server->domain, &local, 0, &server->link), 0);
	cr_assert_not(tern_inet_is_wildcard(&server->link->name));

	for (uint32_t turn = 0; turn < 4; turn++) {
		cr_assert_eq(tern_device_resolve(&client->device, turn % 2 ? other : host, "7000",
						 0, NULL, &called.addr),
			     0);
		send_run(client, &called, turn, 1, 100, 100);
		await_count(client, server, &server->total, turn + 1);
		back.local = server->last.local;
		cr_assert_arr_eq(&server->link->aliases[back.local], &called.addr,
				 sizeof(called.addr));
		send_run(server, &back, client->total, 1 + turn / 2, 1000, 1000);
		await_count(client, server, &client->total, client->total + 1 + turn / 2);
		cr_assert_arr_eq(&client->last.from, &called.addr, sizeof(called.addr));
	}
}

Test(sources, a_wildcard_answers_from_the_address_that_was_called)
{
	enter_private_network();
	check_wildcard(IPV4, "0.0.0.0", "127.0.0.2");
}

Test(sources, also_over_ipv6)
{
	enter_private_network();
	udp_settings_or_skip(IPV6);
	ip("address add fd00::2/128 dev lo nodad");
	check_wildcard(IPV6, "::", "fd00::2");
}

Test(sources, a_wildcard_is_narrowed_once_interfaces_are_chosen)
{
	for (int chosen = 0; chosen < 2; chosen++) {
		struct tern_link_settings settings =
			settings_for(TERN_LINK_UDP, chosen ? "lo" : "");
		struct tern_device device = device_or_skip(&settings, NULL);
		struct tern_addr asked, local;

		cr_assert_eq(
			tern_device_resolve(&device,
					    device.addr_format == FI_SOCKADDR_IN ? "0.0.0.0" : "::",
					    "7000", 0, NULL, &asked),
			0);
		cr_assert_eq(tern_device_localise(&device, &asked, device.name_len, &local), 0);
		cr_assert_eq(tern_inet_is_wildcard(&local), !chosen);
	}
}
