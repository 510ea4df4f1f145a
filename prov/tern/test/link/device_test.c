/* Listing devices, and the names on them. */
#include <net/if.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "link/ib_name.h"
#include "link/inet.h"
#include "support.h"

TestSuite(device, .fini = close_nodes);

/* "DOMAIN=FABRIC " for each device in order, or the error. */
static const char *listed(const char *iface)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_UDP, iface);
	static char text[1024];
	struct tern_device *devices;
	size_t count, used = 0;
	int ret = tern_device_list(&settings, &devices, &count);

	if (ret)
		return ret == -FI_EINVAL ? "invalid" : ret == -FI_ENODATA ? "none" : "error";
	for (size_t i = 0; i < count; i++)
		used += snprintf(text + used, sizeof(text) - used, "%s=%s ", devices[i].domain_name,
				 devices[i].fabric_name);
	free(devices);
	return text;
}

static struct tern_device device_of(const char *iface)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_UDP, iface);

	return device_or_skip(&settings, NULL);
}

/* Two veth pairs: side with main, and idle with off. off is down, so idle has no carrier. */
static void make_interfaces(void)
{
	enter_private_network();
	if (access("/proc/net/if_inet6", R_OK))
		cr_skip_test("this kernel has no IPv6");
	ip("link add idle type veth peer name off");
	ip("link add side mtu 9000 type veth peer name main");
	ip("link set side addrgenmode none");
	ip("link set main addrgenmode none");
	ip("address add 10.1.0.1/24 dev idle");
	ip("address add 10.2.0.1/24 dev off");
	ip("address add 10.3.0.1/16 dev side");
	ip("address add fe80::4/64 dev main nodad");
	ip("address add fd04::1/64 dev main nodad");
	ip("address add 10.4.0.1/24 dev main");
	ip("link set idle up");
	ip("link set side up");
	ip("link set main up");
	ip("route add default via 10.4.0.2");
	ip("route add default via fd04::2");
	/* The kernel reports a carrier up to a second late. */
	for (; system("PATH=$PATH:/usr/sbin:/sbin; ip -o link | grep -c 'state UP' | grep -qx 2");
	     be_patient())
		usleep(50000);
}

Test(device, the_best_interface_comes_first)
{
	make_interfaces();
	cr_assert_str_eq(listed(""), "main=10.4.0.0/24 main=fd04::/64 side=10.3.0.0/16 "
				     "main=fe80::/64 idle=10.1.0.0/24 lo=127.0.0.0/8 lo=::1/128 ");
}

Test(device, the_setting_picks_and_orders_by_name_and_subnet)
{
	make_interfaces();
	cr_assert_str_eq(listed(" 127.0.0.0/8, SIDE ,fd00::/8"),
			 "lo=127.0.0.0/8 side=10.3.0.0/16 main=fd04::/64 ");
	cr_assert_str_eq(listed("off,10.9.0.0/16,10.4.0.1"), "main=10.4.0.0/24 ");
	cr_assert_str_eq(listed("::/0"), "main=fd04::/64 main=fe80::/64 lo=::1/128 ");
	cr_assert_eq(warnings_with("FI_TERN_IFACE"), 0);
	cr_assert_str_eq(listed("off"), "none");
	cr_assert_eq(warnings_with("FI_TERN_IFACE"), 1);
}

Test(device, the_setting_takes_patterns_and_exclusions)
{
	make_interfaces();
	cr_assert_str_eq(listed("S*,?dl[a-f]"), "side=10.3.0.0/16 idle=10.1.0.0/24 ");
	cr_assert_str_eq(listed("^main,^l*"), "side=10.3.0.0/16 idle=10.1.0.0/24 ");
	cr_assert_str_eq(listed("^::/0,*i*,^idle"), "main=10.4.0.0/24 side=10.3.0.0/16 ");
	cr_assert_str_eq(listed("^absent0,data*,side"), "side=10.3.0.0/16 ");
	cr_assert_eq(warnings_with("FI_TERN_IFACE"), 0);
	cr_assert_str_eq(listed("side,^side"), "none");
	cr_assert_str_eq(listed("data*"), "none");
}

Test(device, the_setting_may_name_interfaces_of_other_hosts)
{
	cr_assert_str_eq(listed("absent0,127.0.0.0/8"), "lo=127.0.0.0/8 ");
	cr_assert_eq(warnings_with("\"absent0\""), 1);
}

Test(device, only_a_pci_address_gives_a_bus)
{
	static const char *const others[] = {
		"", "N/A", "usb-0000:00:14.0-1", "10000:00:00.0", "0000:3b:00", "0000:3b:00.1x"
	};
	struct tern_nic nic = { 0 };
	const struct fi_pci_attr *pci = &nic.bus.attr.pci;

	for (size_t i = 0; i < TERN_COUNT_OF(others); i++) {
		tern_nic_set_bus(&nic, others[i]);
		cr_assert_eq(nic.bus.bus_type, FI_BUS_UNKNOWN, "%s", others[i]);
	}
	tern_nic_set_bus(&nic, "0001:3b:1f.2");
	cr_assert(nic.bus.bus_type == FI_BUS_PCI && pci->domain_id == 1 && pci->bus_id == 0x3b &&
		  pci->device_id == 0x1f && pci->function_id == 2);
}

Test(device, a_mistyped_interface_is_refused_by_name)
{
	static const char *const settings[] = { "absent0",  "lo,^", "^^lo",	  "10.0.0.0/33",
						"10.0.0/8", "::1/", "10.0.0.0/8x" };

	for (unsigned i = 0; i < TERN_COUNT_OF(settings); i++) {
		cr_assert_str_eq(listed(settings[i]), "invalid", "%s", settings[i]);
		cr_assert_eq(warnings_with("FI_TERN_IFACE"), i + 1);
	}
	cr_assert_eq(warnings_with("\"absent0\""), 1);
}

Test(device, the_mtu_sets_the_largest_datagram)
{
	make_interfaces();
	cr_assert_eq(device_of("10.4.0.1").max_datagram, 1472);
	cr_assert_eq(device_of("fd04::1").max_datagram, 1452);
	cr_assert_eq(device_of("side").max_datagram, 8972);
	cr_assert_eq(device_of("lo").max_datagram, TERN_DATAGRAM_MAX);
	ip("link set side mtu 1000");
	cr_assert_str_eq(listed("side"), "none");
}

static struct tern_addr resolved(const struct tern_device *device, const char *node)
{
	struct tern_addr addr;

	cr_assert_eq(tern_device_resolve(device, node, "7", FI_NUMERICHOST, NULL, &addr), 0, "%s",
		     node);
	return addr;
}

static int reach(const char *iface, const char *node)
{
	struct tern_device device = device_of(iface);
	struct tern_addr dest = resolved(&device, node);

	return tern_device_reach(&device, &dest, NULL);
}

Test(device, reach_follows_the_routes)
{
	make_interfaces();
	cr_assert_eq(reach("side", "10.3.0.9"), 2);
	cr_assert_eq(reach("main", "10.3.0.9"), 1);
	cr_assert_eq(reach("main", "10.77.0.9"), 2);
	cr_assert_eq(reach("lo", "10.3.0.9"), 0);
	cr_assert_eq(reach("lo", "10.3.0.1"), 1);
	cr_assert_eq(reach("lo", "127.0.0.1"), 2);
	ip("route delete default");
	cr_assert_eq(reach("main", "10.77.0.9"), 0);
}

Test(device, imported_names_are_canonical)
{
	struct tern_device ipv4, ipv6;
	union tern_sockaddr name, clean;
	struct tern_addr addr;

	make_interfaces();
	ipv4 = device_of("main");
	name.addr = clean.addr = resolved(&ipv4, "10.4.0.9");
	memset(name.addr.bytes + 8, 0x55, TERN_ADDR_MAX - 8);
	cr_assert_eq(tern_device_import(&ipv4, &name, sizeof(name), &addr), 0);
	cr_assert_arr_eq(&addr, &clean, sizeof(addr));

	ipv6 = device_of("fe80::4");
	cr_assert_eq(tern_device_import(&ipv6, &name, sizeof(name), &addr), -FI_EINVAL);
	name.addr = clean.addr = resolved(&ipv6, "fe80::9");
	cr_assert_eq(clean.in6.sin6_scope_id, if_nametoindex("main"));
	name.in6.sin6_scope_id = name.in6.sin6_flowinfo = 99;
	cr_assert_eq(tern_device_import(&ipv6, &name, sizeof(name), &addr), 0);
	cr_assert_arr_eq(&addr, &clean, sizeof(addr));
}

Test(device, link_local_endpoints_talk)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_UDP, "fe80::4");
	struct node *a, *b;

	make_interfaces();
	a = node_open(&settings);
	b = node_open(&settings);
	send_one(a, b, 0, 100);
	await_total(a, b, 1);
	cr_assert_arr_eq(&b->last.from, &a->link->name, TERN_ADDR_MAX);
}

Test(device, a_name_must_be_one_endpoint)
{
	static const char *const hosts[] = { "0.0.0.0", "224.0.0.1", "255.255.255.255" };
	struct tern_device device = device_of("127.0.0.1");
	struct tern_addr addr;

	cr_assert_eq(tern_device_import(&device, &device.addr, device.name_len, &addr), -FI_EINVAL);
	for (size_t i = 0; i < TERN_COUNT_OF(hosts); i++) {
		addr = resolved(&device, hosts[i]);
		cr_assert_eq(tern_device_import(&device, &addr, device.name_len, &addr),
			     -FI_EINVAL);
	}
}

static const char *resolve_text(const struct tern_device *device, const char *node,
				const char *service, uint64_t flags)
{
	static char text[TERN_DEVICE_NAME_MAX];
	struct tern_addr addr;

	if (tern_device_resolve(device, node, service, flags | FI_NUMERICHOST, NULL, &addr))
		return "unknown";
	if (flags & FI_SOURCE && tern_device_localise(device, &addr, device->name_len, &addr))
		return "elsewhere";
	tern_device_format(device, &addr, text, sizeof(text));
	return strstr(text, "://") + 3;
}

Test(device, nodes_and_services_resolve)
{
	struct tern_device device = device_of("127.0.0.1");

	cr_assert_str_eq(resolve_text(&device, "10.0.0.1", "65535", 0), "10.0.0.1:65535");
	cr_assert_str_eq(resolve_text(&device, NULL, "5", 0), "127.0.0.1:5");
	cr_assert_str_eq(resolve_text(&device, NULL, "5", FI_SOURCE), "127.0.0.1:5");
	cr_assert_str_eq(resolve_text(&device, "127.0.0.9", NULL, FI_SOURCE), "127.0.0.9:0");
	cr_assert_str_eq(resolve_text(&device, "10.0.0.1", "5", FI_SOURCE), "elsewhere");
	cr_assert_str_eq(resolve_text(&device, "fi_sockaddr_in://10.0.0.1:5", "6", 0),
			 "10.0.0.1:6");
	cr_assert_str_eq(resolve_text(&device, "10.0.0.1", "65536", 0), "unknown");
	cr_assert_str_eq(resolve_text(&device, "localhost", "5", 0), "unknown");
	cr_assert_str_eq(resolve_text(&device, "fi_sockaddr_in6://[::1]:5", NULL, 0), "unknown");
	cr_assert_str_eq(resolve_text(&device, "fi_sockaddr_in://[10.0.0.1", NULL, 0), "unknown");
	cr_assert_str_eq(resolve_text(&device, "http://10.0.0.1:5", NULL, 0), "unknown");
}

Test(device, queue_pair_names_resolve)
{
	static const struct tern_link_class class = { .names = &tern_ib_names };
	struct tern_device device = { .class = &class, .name_len = TERN_ADDR_MAX };
	union tern_ib_name name;

	cr_assert_str_eq(resolve_text(&device, "fi_addr_ib_ud://fe80::1:1a/2/ffff/3", NULL, 0),
			 "fe80::1:1a/2/ffff/3");
	cr_assert_str_eq(resolve_text(&device, "fi_addr_ib_ud://fe80::1:1a/2", NULL, 0), "unknown");
	cr_assert_str_eq(resolve_text(&device, "10.0.0.1", NULL, 0), "unknown");
	cr_assert_str_eq(resolve_text(&device, NULL, "5", FI_SOURCE), "unknown");
	cr_assert_str_eq(resolve_text(&device, "10.0.0.1", NULL, FI_SOURCE), "elsewhere");

	name = (union tern_ib_name){ .qpn = 2, .lid = 1, .service = 9 };
	cr_assert_eq(tern_device_import(&device, &name, sizeof(name), &name.addr), 0);
	cr_assert_eq(name.service, 0);
	name.qpn = 1;
	cr_assert_eq(tern_device_import(&device, &name, sizeof(name), &name.addr), -FI_EINVAL);
	name = (union tern_ib_name){ .qpn = 2, .lid = 0xc000 };
	cr_assert_eq(tern_device_import(&device, &name, sizeof(name), &name.addr), -FI_EINVAL);
}

static void check_port_range(enum tern_link_choice choice)
{
	struct tern_link_settings settings = settings_for(choice, "127.0.0.1");
	struct tern_link *extra;
	struct tern_addr named;
	struct node *node;
	int port_sum = 0;

	enter_private_network();
	settings.port_min = 5000;
	settings.port_max = 5002;
	for (int i = 0; i < 3; i++) {
		node = node_open(&settings);
		port_sum += ntohs(((union tern_sockaddr){ node->link->name }).in.sin_port);
	}
	cr_assert_eq(port_sum, 5000 + 5001 + 5002);
	cr_assert_eq(tern_link_open(node->domain, &node->device.addr, 0, &extra), -FI_EADDRINUSE);
	cr_assert_eq(warnings_with("FI_TERN_PORT_RANGE"), 1);
	cr_assert_eq(tern_link_open(node->domain, &node->link->name, 0, &extra), -FI_EADDRINUSE);

	/* A port that is asked for by number may lie outside the range. */
	cr_assert_eq(tern_device_resolve(&node->device, NULL, "6000", 0, NULL, &named), 0);
	cr_assert_eq(tern_link_open(node->domain, &named, 0, &extra), 0);
	cr_assert_arr_eq(&extra->name, &named, sizeof(named));
	extra->ops->close(extra);
}

Test(device, the_udp_link_keeps_to_the_port_range)
{
	check_port_range(TERN_LINK_UDP);
}

Test(device, the_core_link_keeps_to_the_port_range)
{
	check_port_range(TERN_LINK_CORE);
}
