/* Settings as people type them. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/test.h"

TEST_WITH(UDP_LINK, case_spaces_and_units_are_understood)
{
	set("FI_TERN_LINK", "UDP ");
	set("FI_TERN_UNEXPECTED_LIMIT", "64m");
	set("FI_TERN_PEER_TIMEOUT", " 2s");
	set("FI_TERN_OFFLOAD", "Off");
	PAIR(a, b);
	struct node *gone = OPEN();
	int64_t began_ms = now_ms();

	exchange(a, b);
	CHECK(strcmp(node_stats(a).link, "udp") == 0 && !node_stats(a).gso && !node_stats(a).gro);
	introduce(a, gone);
	node_close(gone);
	AWAIT_ERROR(&post_send(a, SMALL, 1)->op, FI_ETIMEDOUT);
	CHECK_THAT(now_ms() - began_ms, >=, 2000);
}

/* In a process of its own, where nothing of the last try is remembered. */
static void check_refused(const char *setting, const char *value)
{
	int mentions = logged(setting), status;
	pid_t pid = fork();

	if (pid == 0) {
		struct fi_info *info;

		set(setting, "%s", value);
		_exit(node_getinfo(&(struct node_options){ 0 }, &info) == 0);
	}
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	if (status)
		FAIL("%s=%s was accepted", setting, value);
	if (logged(setting) == mentions)
		FAIL("the log does not name %s", setting);
}

TEST_WITH(NETWORK_PATH, a_mistyped_setting_is_refused_by_name)
{
	check_refused("FI_TERN_LINK", "upd");
	check_refused("FI_TERN_IFACE", "nosuch0");
	check_refused("FI_TERN_PORT_RANGE", "9000-8000");
	check_refused("FI_TERN_DSCP", "64");
	check_refused("FI_TERN_SOCKET_BUFFER", "4 megs");
	check_refused("FI_TERN_FAULTS", "dorp=1%");
	check_refused("FI_TERN_FAULTS", "drop=101%");
	check_refused("FI_TERN_PEER_TIMEOUT", "-1");
	check_refused("FI_TERN_LINGER", "soon");
	check_refused("FI_TERN_UNEXPECTED_LIMIT", "99999999999999999999G");
	check_refused("FI_TERN_PROGRESS_THREAD", "maybe");
	check_refused("FI_TERN_STATS", "xml");
}

TEST_WITH(OWN_NETWORK | UDP_LINK, a_port_range_gets_through_a_firewall)
{
	drop_packets("input", "udp dport != 7000-7001");
	set("FI_TERN_PORT_RANGE", "7000-7001");
	PAIR(a, b);

	CHECK_EQ(port_of(&a->name) + port_of(&b->name), 7000 + 7001);
	exchange(a, b);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, every_packet_carries_the_dscp)
{
	drop_packets("input", "ip dscp != 26");
	set("FI_TERN_DSCP", "26");
	PAIR(a, b);

	exchange(a, b);
}

static void check_priority(uint32_t addr_format, uint32_t tclass, const char *other_priorities)
{
	PAIR(a, b, .addr_format = addr_format, .tclass = tclass);

	drop_packets("output", other_priorities);
	exchange(a, b);
	CHECK_EQ(node_stats(a).send_errors, 0);
	node_close(a);
	node_close(b);
	heal_network();
}

/* Linux's priority queues serve 6 first, then 0, and 1 and 2 last. */
TEST_WITH(OWN_NETWORK | UDP_LINK, traffic_classes_queue_in_the_order_of_their_names)
{
	use_short_timeout();
	check_priority(FI_SOCKADDR_IN, FI_TC_LOW_LATENCY, "meta priority != 0:6");
	check_priority(FI_SOCKADDR_IN, FI_TC_DEDICATED_ACCESS, "meta priority != 0:6");
	check_priority(FI_SOCKADDR_IN, FI_TC_NETWORK_CTRL, "meta priority != 0:6");
	check_priority(FI_SOCKADDR_IN, FI_TC_BEST_EFFORT, "meta priority != none");
	check_priority(FI_SOCKADDR_IN, FI_TC_BULK_DATA, "meta priority != 0:2");
	check_priority(FI_SOCKADDR_IN, FI_TC_SCAVENGER, "meta priority != 0:1");
	if (!access("/proc/net/if_inet6", R_OK))
		check_priority(FI_SOCKADDR_IN6, FI_TC_LOW_LATENCY, "meta priority != 0:6");
}
