/* A kernel that drops, refuses or has little room. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/udp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "harness/test.h"

#define SENDERS 32

TEST_WITH(OWN_NETWORK, everything_arrives_through_30_percent_real_loss)
{
	set("FI_TERN_OFFLOAD", "off");
	drop_packets("input", "numgen random mod 100 < 30");
	PAIR(a, b);

	exchange(a, b);
	CHECK_THAT(node_stats(a).resent_pkts, >, 0);
}

static void outlast_a_block(const char *hook)
{
	PAIR(a, b);
	struct message *receive = post_receive(b, LARGE, 1), *send;

	exchange(a, b);
	drop_packets(hook, "meta l4proto udp");
	send = post_send(a, LARGE, 1);
	run_for(500);
	CHECK(!send->op.done);
	heal_network();
	AWAIT(&send->op);
	AWAIT_MESSAGE(receive);
	CHECK(node_stats(a).deaths == 0 && node_stats(b).deaths == 0);
}

TEST_WITH(OWN_NETWORK, a_short_partition_fails_nothing)
{
	outlast_a_block("input");
}

/* A drop on the way out makes the send call fail with EPERM. */
TEST_WITH(OWN_NETWORK, a_firewall_that_refuses_sends_is_only_loss)
{
	outlast_a_block("output");
}

TEST_WITH(OWN_NETWORK, icmp_errors_for_one_peer_fail_no_send_to_another)
{
	struct node *node = OPEN(), *live = OPEN(), *absent = OPEN();
	struct name nobody = absent->name;

	node_close(absent);
	introduce(node, live);
	for (int round = 0; round < 50; round++) {
		/* Each new address draws a port-unreachable at once. */
		nobody.bytes[7]++;
		post_send_to(node, node_insert(node, &nobody), LARGE, 1);
		transfer(node, live, MEDIUM);
	}
	CHECK_EQ(node_stats(node).deaths, 0);
}

static void transfer_through_a_narrow_queue(int queue_bytes)
{
	shell("ip link set lo mtu 1500");
	shell("tc qdisc add dev lo root tbf rate 200mbit burst 16k limit %d", queue_bytes);
	PAIR(a, b);

	transfer(a, b, 4 * MIB);
	exchange(a, b);
}

TEST_WITH(OWN_NETWORK, a_device_queue_that_overflows_is_only_loss)
{
	transfer_through_a_narrow_queue(8000);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, a_full_send_buffer_is_retried)
{
	set("FI_TERN_SOCKET_BUFFER", "64K");
	transfer_through_a_narrow_queue(10000000);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, thirty_two_senders_share_a_stock_socket_buffer)
{
	struct message *sends[SENDERS], *receives[SENDERS];
	uint64_t sent = 0, resent = 0;

	shell("ip link set lo mtu 1500");
	set("FI_TERN_SOCKET_BUFFER", "208K");
	struct node *receiver = OPEN(), *senders[SENDERS] = { OPEN() };

	CHECK_THAT(node_stats(receiver).rx_capacity_bytes, <=, 2 * 208 * KIB);
	for (int i = 0; i < SENDERS; i++) {
		if (i)
			senders[i] = OPEN(.sibling = senders[0]);
		introduce(senders[i], receiver);
		receives[i] = post_receive(receiver, MIB, i);
	}
	for (int i = 0; i < SENDERS; i++)
		sends[i] = post_send(senders[i], MIB, i);
	for (int i = 0; i < SENDERS; i++) {
		AWAIT(&sends[i]->op);
		AWAIT_MESSAGE(receives[i]);
		sent += node_stats(senders[i]).tx_pkts;
		resent += node_stats(senders[i]).resent_pkts;
	}
	CHECK_THAT(resent, <, sent / 2);
}

TEST_WITH(OWN_NETWORK | UDP_LINK, gso_that_is_refused_gives_way_to_plain_datagrams)
{
	const int on = 1;
	PAIR(a, b);

	if (!node_stats(a).gso)
		skip("GSO is not in use");
	/* The kernel answers EINVAL to GSO on a socket without checksums. */
	OK(setsockopt(socket_of(&a->name), SOL_SOCKET, SO_NO_CHECK, &on, sizeof(on)));
	exchange(a, b);
	transfer(a, b, MIB);
	CHECK(!node_stats(a).gso);
	CHECK_EQ(logged("GSO"), 1);
}

/* Makes this process's kernel look like one from before UDP offloads. */
static void hide_udp_socket_options(void)
{
	const unsigned int low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setsockopt, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsockopt, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, args[1]) + low_half),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SOL_UDP, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOPROTOOPT),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { COUNT_OF(steps), steps };

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		skip("the kernel has no seccomp filters");
}

TEST_WITH(UDP_LINK | NETWORK_PATH, an_endpoint_without_offloads_talks_to_one_with_them)
{
	struct node *modern = OPEN(), *old;

	hide_udp_socket_options();
	old = OPEN();
	introduce(modern, old);
	exchange(modern, old);
	CHECK(!node_stats(old).gro);
	CHECK_EQ(logged("GRO"), 1);
}
