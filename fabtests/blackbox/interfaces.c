/* Which of the host's addresses fi_getinfo offers, and what it says of them. */
#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/test.h"

static struct fi_info *entries_for(const char *node, uint64_t flags, struct fi_info *hints)
{
	struct fi_info *entries = NULL;

	if (!hints)
		hints = fi_allocinfo();
	CHECK(hints);
	hints->fabric_attr->prov_name = strdup("tern");
	OK(fi_getinfo(FI_VERSION(1, 17), node, node ? "7" : NULL, flags, hints, &entries));
	fi_freeinfo(hints);
	return entries;
}

/* Checks the entries, written as "DOMAIN=ADDRESS " each, and frees them. */
static void check_entries(struct fi_info *entries, const char *expected)
{
	char text[1024] = "", host[INET6_ADDRSTRLEN];
	size_t used = 0;

	for (const struct fi_info *entry = entries; entry; entry = entry->next) {
		const struct sockaddr_in6 *name = entry->src_addr;

		CHECK_EQ(entry->addr_format, FI_SOCKADDR_IN6);
		used += snprintf(text + used, sizeof(text) - used, "%s=%s ",
				 entry->domain_attr->name,
				 inet_ntop(AF_INET6, &name->sin6_addr, host, sizeof(host)));
	}
	fi_freeinfo(entries);
	if (strcmp(text, expected) != 0)
		FAIL("listed \"%s\", not \"%s\"", text, expected);
}

/* e0 and e1, joined, with no address yet. */
static void add_interfaces(void)
{
	if (access("/proc/net/if_inet6", R_OK))
		skip("this kernel has no IPv6");
	shell("ip link add e0 address 02:00:00:00:00:e0 mtu 4000 type veth peer name e1");
	shell("ip link set e0 addrgenmode none && ip link set e1 addrgenmode none");
	shell("ip link set e0 up && ip link set e1 up");
	/* The kernel reports a carrier up to a second late. */
	shell("until ip -o link | grep -c 'state UP' | grep -qx 2; do sleep 0.05; done");
	set("FI_TERN_IFACE", "e0,e1");
}

TEST_WITH(OWN_NETWORK | UDP_LINK, a_usable_and_stable_ipv6_address_comes_first)
{
	struct fi_info *entries;

	add_interfaces();
	shell("ip address add fd00::1/64 dev e0 nodad");
	shell("ip address add fd00::2/64 dev e0 nodad preferred_lft 0 valid_lft 600");
	shell("echo 600 >/proc/sys/net/ipv6/conf/e0/dad_transmits");
	shell("ip address add fd00::3/64 dev e0");
	check_entries(entries_for(NULL, 0, NULL), "e0=fd00::1 e0=fd00::2 ");

	shell("cd /proc/sys/net/ipv6/conf/e1 && echo 2 >use_tempaddr && echo 0 >accept_dad");
	shell("ip address add fd01::1/64 dev e1 nodad mngtmpaddr valid_lft 600 preferred_lft 600");
	shell("until ip -6 address show dev e1 temporary -tentative | grep -q fd01; do sleep 0.05; "
	      "done");
	set("FI_TERN_IFACE", "e1");
	entries = entries_for(NULL, 0, NULL);
	CHECK(entries->next);
	fi_freeinfo(entries->next);
	entries->next = NULL;
	check_entries(entries, "e1=fd01::1 ");
}

static struct fi_info *hints_with(bool source, const char *host, const char *zone)
{
	struct sockaddr_in6 *name = calloc(1, sizeof(*name));
	struct fi_info *hints = fi_allocinfo();

	CHECK(name && hints);
	name->sin6_family = AF_INET6;
	name->sin6_port = htons(7);
	name->sin6_scope_id = if_nametoindex(zone);
	CHECK_EQ(inet_pton(AF_INET6, host, &name->sin6_addr), 1);
	hints->addr_format = FI_SOCKADDR_IN6;
	*(source ? &hints->src_addr : &hints->dest_addr) = name;
	*(source ? &hints->src_addrlen : &hints->dest_addrlen) = sizeof(*name);
	return hints;
}

TEST_WITH(OWN_NETWORK | UDP_LINK, the_zone_of_a_link_local_address_names_the_link)
{
	add_interfaces();
	shell("ip address add fe80::1/64 dev e0 nodad && ip address add fe80::1/64 dev e1 nodad");
	check_entries(entries_for("fe80::99%e0", 0, NULL), "e0=fe80::1 ");
	check_entries(entries_for("fe80::99%e1", 0, NULL), "e1=fe80::1 ");
	check_entries(entries_for("fe80::1%e1", FI_SOURCE, NULL), "e1=fe80::1 ");
	check_entries(entries_for(NULL, 0, hints_with(true, "fe80::1", "e0")), "e0=fe80::1 ");
	check_entries(entries_for(NULL, 0, hints_with(false, "fe80::99", "e0")),
		      "e0=fe80::1 e1=fe80::1 ");
	check_entries(entries_for(NULL, 0, hints_with(false, "fe80::99", "e1")),
		      "e1=fe80::1 e0=fe80::1 ");
}

static long read_calls(void)
{
	FILE *file = fopen("/proc/self/io", "re");
	char line[64];
	long calls = -1;

	if (!file)
		skip("this kernel does not count reads");
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "syscr:", strlen("syscr:")))
			calls = strtol(line + strlen("syscr:"), NULL, 10);
	fclose(file);
	CHECK_THAT(calls, >=, 0);
	return calls;
}

/* The routes and the names of hosts are both read from files. */
static long reads_of_getinfo(void)
{
	long before = read_calls();

	fi_freeinfo(entries_for("localhost", 0, NULL));
	return read_calls() - before;
}

TEST_WITH(OWN_NETWORK | UDP_LINK, the_system_is_not_asked_again_for_each_address)
{
	long reads;

	add_interfaces();
	set("FI_TERN_IFACE", "e0,lo");
	shell("ip address add 10.1.0.100/24 dev e0");
	reads = reads_of_getinfo();
	shell("seq -f 'address add 10.1.0.%%g/24 dev e0' 64 | ip -batch -");
	CHECK_THAT(reads_of_getinfo(), <=, reads);
}

TEST_WITH(OWN_NETWORK, entries_describe_their_nic)
{
	struct fi_info *entries, *copy;
	const struct fi_link_attr *link;

	add_interfaces();
	shell("ip address add 10.1.0.1/24 dev e0");
	entries = entries_for(NULL, 0, NULL);
	copy = fi_dupinfo(entries);
	fi_freeinfo(entries);
	CHECK(copy && copy->nic);
	link = copy->nic->link_attr;
	CHECK(!strcmp(copy->nic->device_attr->name, "e0"));
	CHECK(!strcmp(copy->nic->device_attr->driver, "veth"));
	CHECK(!strcmp(link->address, "02:00:00:00:00:e0") &&
	      !strcmp(link->network_type, "Ethernet"));
	CHECK_EQ(link->speed / 1000000, 10000);
	CHECK_EQ(link->mtu, 4000);
	CHECK_EQ(link->state, FI_LINK_UP);
	CHECK_EQ(copy->nic->bus_attr->bus_type, FI_BUS_UNKNOWN);
	CHECK(strstr(fi_tostr(copy, FI_TYPE_INFO), "prov_name: tern"));
	CHECK(strstr(fi_tostr(copy, FI_TYPE_INFO), "state: FI_LINK_UP"));
	fi_freeinfo(copy);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, a_record_names_a_better_interface_once)
{
	const char *path = temporary_file(""), *advice;
	FILE *file = fopen(path, "re");
	char record[4096];

	add_interfaces();
	shell("ip address add 10.1.0.1/24 dev e0 && ip address add 10.2.0.1/24 dev e1");
	set("FI_TERN_IFACE", "e1,e0");
	set("FI_TERN_STATS", "json:%s", path);
	node_close(OPEN());
	CHECK(file && fgets(record, sizeof(record), file));
	fclose(file);
	advice = strstr(record, "\"interface_advice\":\"tern uses e1 ");
	CHECK(advice && !strstr(advice + 1, "\"interface_advice\""));
}

/* Sandia OpenSHMEM and MPICH would spread their ranks over them. */
TEST_WITH(OWN_NETWORK | UDP_LINK, other_networks_have_a_nic_only_in_a_plain_listing)
{
	struct fi_info *entries, *hints = fi_allocinfo();

	add_interfaces();
	shell("ip address add 10.1.0.1/24 dev e0 && ip address add 10.2.0.1/24 dev e1");
	entries = entries_for(NULL, 0, NULL);
	CHECK(hints && entries->nic && entries->next->nic);
	fi_freeinfo(entries);
	hints->caps = FI_RMA;
	entries = entries_for(NULL, 0, hints);
	CHECK(entries->nic && !entries->next->nic);
	fi_freeinfo(entries);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, an_interface_without_a_carrier_is_down)
{
	struct fi_info *entries;

	shell("ip link add e0 up type veth peer name e1 && ip address add 10.1.0.1/24 dev e0");
	shell("until ip link show e0 | grep -q NO-CARRIER; do sleep 0.05; done");
	set("FI_TERN_IFACE", "e0");
	entries = entries_for(NULL, 0, NULL);
	CHECK_EQ(entries->nic->link_attr->state, FI_LINK_DOWN);
	fi_freeinfo(entries);
}
