/* The udp link and the kernel: refusals, ICMP, sizes, marks, and what each poll costs. */
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link/udp/udp.h"
#include "support.h"
#include "util/clock.h"
#include "wrap.h"

static struct {
	int send_error; /* for the next failing_sends */
	unsigned failing_sends;
	int gso_error;	    /* for every segmented send */
	int refused_option; /* of IPPROTO_UDP */
	unsigned calls[1024];
} kernel;

static struct node *a, *b;

WRAP(long, syscall, long number, ...)
{
	long args[6] = { 0 };
	va_list list;

	/* The link passes at most six words, and the kernel ignores those that it does not need. */
	va_start(list, number);
	for (int i = 0; i < (number == SYS_sendto || number == SYS_recvfrom ? 6 : 5); i++)
		args[i] = va_arg(list, long);
	va_end(list);

	kernel.calls[number]++;
	if (number == SYS_sendmsg && kernel.gso_error) {
		errno = kernel.gso_error;
		return -1;
	}
	if ((number == SYS_sendto || number == SYS_sendmsg || number == SYS_sendmmsg) &&
	    kernel.failing_sends) {
		kernel.failing_sends--;
		errno = kernel.send_error;
		return -1;
	}
	return __real_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

WRAP(int, setsockopt, int fd, int level, int name, const void *value, socklen_t len)
{
	if (level == IPPROTO_UDP && name == kernel.refused_option) {
		errno = ENOPROTOOPT;
		return -1;
	}
	return __real_setsockopt(fd, level, name, value, len);
}

static void open_pair(const char *host, bool offload)
{
	struct tern_link_settings settings = udp_settings_or_skip(host);

	settings.offload = offload;
	a = node_open(&settings);
	b = node_open(&settings);
}

TestSuite(udp_kernel, .fini = close_nodes);

static void fail_sends(int error, unsigned count)
{
	kernel.send_error = error;
	kernel.failing_sends = count;
}

Test(udp_kernel, a_batch_is_one_flat_buffer_and_one_call)
{
	struct tern_tx_batch batch;

	open_pair(IPV4, true);
	cr_assert(a->link->ops->reserve(a->link, 1472, &batch));
	cr_assert(batch.stride == 1472 && batch.count == 44 && (uintptr_t)batch.buf % 64 == 0);
	cr_assert(a->link->ops->reserve(a->link, 1023, &batch) && batch.count == 64);
	send_run(a, &b->dest, 0, 64, 1023, 1023);
	send_one(a, b, 64, 100);
	cr_assert(kernel.calls[SYS_sendmsg] == 1 && kernel.calls[SYS_sendto] == 1);
	cr_assert_eq(kernel.calls[SYS_sendmmsg], 0);
	cr_assert_eq(node_poll(b).count, 2, "GRO keeps the batch in one piece");
	expect_each_once(b, 65);
}

static void refuse_gso_with(int error)
{
	open_pair(IPV4, true);
	kernel.gso_error = error;
	send_run(a, &b->dest, 0, 10, 1000, 100);
	send_run(a, &b->dest, 10, 10, 1000, 100);
	await_total(a, b, 20);
	cr_assert_not(a->link->gso);
	cr_assert_eq(kernel.calls[SYS_sendmsg], 1);
	send_run(b, &a->dest, 0, 10, 1000, 100);
	cr_assert_eq(warnings_with("refuses GSO"), 1);

	kernel.gso_error = 0;
	kernel.calls[SYS_sendmsg] = 0;
	send_run(a, &(struct tern_dest){ .addr = a->dest.addr }, 20, 10, 1000, 100);
	cr_assert_eq(kernel.calls[SYS_sendmsg], 1, "another route still gets batches");
}

Test(udp_kernel, gso_refused_by_the_device_falls_back)
{
	refuse_gso_with(EIO);
}

Test(udp_kernel, gso_refused_by_the_kernel_falls_back)
{
	refuse_gso_with(EINVAL);
}

static void refuse_option(int option, const char *warning)
{
	kernel.refused_option = option;
	open_pair(IPV4, true);
	cr_assert_eq(a->link->gso, option != UDP_SEGMENT);
	cr_assert_eq(a->link->gro, option != UDP_GRO);
	send_run(a, &b->dest, 0, 40, 1400, 100);
	await_total(a, b, 40);
	cr_assert_eq(warnings_with(warning), 1);
}

Test(udp_kernel, a_kernel_without_gso_is_logged_once)
{
	refuse_option(UDP_SEGMENT, "refuses GSO");
}

Test(udp_kernel, a_kernel_without_gro_is_logged_once)
{
	refuse_option(UDP_GRO, "refuses GRO");
}

Test(udp_kernel, a_full_socket_keeps_the_batch_in_order)
{
	struct tern_tx_batch batch;

	open_pair(IPV4, true);
	fail_sends(EAGAIN, 3);
	send_run(a, &b->dest, 0, 10, 500, 100);
	cr_assert(a->link->backlogged);
	cr_assert_not(a->link->ops->reserve(a->link, 100, &batch));
	send_one(a, b, 10, 200);
	await_total(a, b, 11);
	for (uint32_t i = 0; i < 11; i++)
		cr_assert_eq(b->order[i], i);
	cr_assert(!a->link->backlogged && !a->link->send_errors);
}

Test(udp_kernel, an_interrupted_send_is_retried)
{
	open_pair(IPV4, true);
	fail_sends(EINTR, 10);
	send_one(a, b, 0, 100);
	cr_assert(!a->link->backlogged && !a->link->send_errors);
	await_total(a, b, 1);
}

Test(udp_kernel, other_send_errors_are_counted_loss)
{
	static const int errors[] = { ENOBUFS, EPERM, ENETUNREACH, EHOSTUNREACH, EMSGSIZE };

	open_pair(IPV4, true);
	for (uint32_t i = 0; i < TERN_COUNT_OF(errors); i++) {
		fail_sends(errors[i], 1000);
		send_run(a, &b->dest, 100, 5, 100, 100);
		send_one(a, b, 100, 100);
		cr_assert_eq(a->link->send_errors, 6 * (i + 1));
		fail_sends(0, 0);
		send_one(a, b, i, 100);
		await_total(a, b, i + 1);
	}
	cr_assert(a->link->gso);
	cr_assert_gt(warnings_with("cannot send to fi_sockaddr_in://127.0.0.1"), 0);
}

static void expect_quiet(struct node *node)
{
	while (!node_poll(node).drained || !node->link->ops->arm(node->link))
		be_patient();
	cr_assert_not(is_readable(node->link->fd, 0));
}

/* Sends to a port that has closed, and waits until the kernel has the answer. */
static struct tern_dest provoke_icmp(const char *host, uint32_t id)
{
	struct tern_link_settings settings = udp_settings_or_skip(host);
	struct node *closing = node_open(&settings);
	struct tern_dest gone = closing->dest;

	node_close(closing);
	send_run(a, &gone, id, 1, 100, 100);
	cr_assert(is_readable(a->link->fd, 30000));
	return gone;
}

ON_BOTH_FAMILIES(udp_kernel, a_closed_port_is_reported_with_our_bytes)
{
	struct tern_dest gone;
	uint8_t sent[100];

	open_pair(host, true);
	gone = provoke_icmp(host, 7);
	await_count(a, a, &a->closed_ports, 1);
	write_datagram(sent, 7, sizeof(sent));
	cr_assert_eq(a->last.flags, TERN_RX_FROM | TERN_RX_PORT_CLOSED);
	cr_assert_arr_eq(&a->last.from, &gone.addr, TERN_ADDR_MAX);
	cr_assert_eq(a->last.len, sizeof(sent));
	cr_assert_arr_eq(a->last.data, sent, sizeof(sent));
	expect_quiet(a);
}

ON_BOTH_FAMILIES(udp_kernel, one_peers_icmp_error_neither_fails_a_send_to_another_nor_gets_lost)
{
	for (int offload = 0; offload < 2; offload++) {
		open_pair(host, offload);
		for (uint32_t i = 0; i < 20; i++) {
			provoke_icmp(host, 0);
			send_run(a, &b->dest, b->total, 1 + i % 2, 100, 100);
			await_total(b, b, b->total + 1 + i % 2);
		}
		cr_assert_eq(a->link->send_errors, 0);
		cr_assert_not(a->link->ops->arm(a->link));
		await_count(a, a, &a->closed_ports, 20);
		expect_quiet(a);
	}
}

static bool has_fragmented(void)
{
	return system("awk '/^Ip:/ { for (i = 1; i <= NF; i++) if ($i == \"FragCreates\") f = i; "
		      "else if (i == f && $i) exit 1 } /^Ip6FragCreates/ && $2 { exit 1 }' "
		      "/proc/net/snmp*");
}

ON_BOTH_FAMILIES(udp_kernel, too_large_for_the_path_is_loss_and_never_fragments)
{
	enter_private_network();
	open_pair(host, true);
	ip("link set lo mtu 1400");
	send_one(a, b, 100, 2000);
	send_run(a, &b->dest, 100, 5, 2000, 2000);
	/* Older kernels give the same error for this as for a lack of GSO. */
	kernel.gso_error = EINVAL;
	send_run(a, &b->dest, 100, 5, 2000, 2000);
	kernel.gso_error = 0;
	cr_assert_eq(a->link->send_errors, 11);
	cr_assert(a->link->gso);

	send_run(a, &b->dest, 0, 5, 1300, 1300);
	await_total(a, b, 5);
	cr_assert_not(has_fragmented());
	expect_quiet(a);
	cr_assert_eq(a->closed_ports, 0);
}

ON_BOTH_FAMILIES(udp_kernel, sends_ect_with_the_dscp_and_reports_ce)
{
	bool ipv6 = strchr(host, ':');
	int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, option = ipv6 ? IPV6_TCLASS : IP_TOS, value;
	socklen_t len = sizeof(value);

	open_pair(host, true);
	a->link->ops->close(a->link);
	cr_assert_eq(tern_link_open(a->domain, &a->device.addr, 26, &a->link), 0);
	cr_assert_eq(getsockopt(a->link->fd, level, option, &value, &len), 0);
	cr_assert_eq(value, 26 << 2 | IPTOS_ECN_ECT0);
	send_run(a, &b->dest, 0, 4, 1200, 1200);
	await_total(a, b, 4);
	cr_assert_eq(b->congested, 0);

	value = IPTOS_ECN_CE;
	cr_assert_eq(setsockopt(a->link->fd, level, option, &value, len), 0);
	send_run(a, &b->dest, 4, 4, 1200, 1200);
	await_total(a, b, 8);
	cr_assert_gt(b->congested, 0);
}

static int socket_option(int level, int option)
{
	int value = -1;
	socklen_t len = sizeof(value);

	cr_assert_eq(getsockopt(a->link->fd, level, option, &value, &len), 0);
	return value;
}

ON_BOTH_FAMILIES(udp_kernel, an_unmarked_path_keeps_its_dscp_and_priority)
{
	bool ipv6 = strchr(host, ':');
	int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, option = ipv6 ? IPV6_TCLASS : IP_TOS;
	int priority;

	open_pair(host, true);
	a->link->ops->close(a->link);
	cr_assert_eq(tern_link_open(a->domain, &a->device.addr, 18, &a->link), 0);
	priority = socket_option(SOL_SOCKET, SO_PRIORITY);
	b->dest.unmarked = b->dest.unbatched = true;
	send_run(a, &b->dest, 0, 4, 1200, 1200);
	cr_assert_eq(socket_option(level, option), 18 << 2);
	cr_assert_eq(socket_option(SOL_SOCKET, SO_PRIORITY), priority);
	cr_assert_eq(kernel.calls[SYS_sendmsg], 0);

	b->dest.unmarked = false;
	send_run(a, &b->dest, 4, 4, 1200, 1200);
	cr_assert_eq(socket_option(level, option), 18 << 2 | IPTOS_ECN_ECT0);
	await_total(a, b, 8);
}

Test(udp_kernel, reports_the_time_spent_in_the_queue)
{
	open_pair(IPV4, true);
	/* The kernel starts stamping a moment after the first socket asks. */
	for (uint32_t id = 0; b->last.waited_ns < 4 * TERN_MS; id++, be_patient()) {
		uint64_t start_ns = tern_clock_ns();

		send_one(a, b, id, 100);
		usleep(5000);
		await_total(a, b, id + 1);
		cr_assert_leq(b->last.waited_ns, tern_clock_ns() - start_ns + TERN_MS);
	}
}

Test(udp_kernel, empty_and_oversized_datagrams_come_up_empty)
{
	static const uint8_t zeroes[40000];

	open_pair(IPV4, false);
	for (size_t len = 0; len <= sizeof(zeroes); len += sizeof(zeroes))
		sendto(a->link->fd, zeroes, len, 0, (void *)&b->dest.addr, b->link->name_len);
	await_count(a, b, &b->empty, 2);
	cr_assert_eq(b->total, 0);
}

/* Polls b once, step_ns after the last time, and checks that this was the one system call. */
static struct tern_rx_batch poll_by(long call, uint64_t step_ns)
{
	static uint64_t now_ns = TERN_SECOND;
	struct tern_rx_batch batch;

	memset(kernel.calls, 0, sizeof(kernel.calls));
	batch = receive_at(b, now_ns += step_ns);
	cr_assert_eq(kernel.calls[call], 1);
	cr_assert_eq(kernel.calls[SYS_recvfrom] + kernel.calls[SYS_recvmmsg] +
			     kernel.calls[SYS_recvmsg],
		     1);
	return batch;
}

static void send_and_wait(uint32_t size)
{
	send_one(a, b, 0, size);
	cr_assert(is_readable(b->link->fd, 30000));
}

Test(udp_kernel, light_traffic_takes_the_plainest_call)
{
	struct tern_rx_batch batch;

	open_pair(IPV4, true);
	cr_assert(poll_by(SYS_recvmmsg, TERN_US).drained);
	send_and_wait(100);
	cr_assert_eq(poll_by(SYS_recvmmsg, TERN_US).count, 1);
	cr_assert(poll_by(SYS_recvmmsg, TERN_US).drained); /* so that one came singly */
	for (int i = 0; i < 10; i++) {
		cr_assert(poll_by(SYS_recvfrom, TERN_US).drained);
		send_and_wait(100);
		batch = poll_by(SYS_recvfrom, TERN_US);
		cr_assert(batch.count == 1 && !batch.drained && batch.items[0].len == 100);
		cr_assert_arr_eq(&batch.items[0].from, &a->link->name, TERN_ADDR_MAX);
	}
	/* Not after a pause, a large datagram, or several in a row. */
	poll_by(SYS_recvmmsg, TERN_MS);
	send_and_wait(1400);
	poll_by(SYS_recvfrom, TERN_US);
	send_and_wait(100);
	poll_by(SYS_recvmmsg, TERN_US);
	for (int i = 0; i < 4; i++) {
		send_and_wait(100);
		poll_by(i < 3 ? SYS_recvfrom : SYS_recvmmsg, TERN_US);
	}
}

Test(udp_kernel, a_socket_that_was_just_empty_is_asked_for_one_datagram_and_then_for_all)
{
	struct tern_rx_batch batch;

	open_pair(IPV4, true);
	cr_assert(poll_by(SYS_recvmmsg, TERN_US).drained);
	for (int i = 0; i < 3; i++)
		send_and_wait(100);
	batch = poll_by(SYS_recvmmsg, TERN_US);
	cr_assert(batch.count == 1 && !batch.drained);
	cr_assert_eq(poll_by(SYS_recvmmsg, 2 * TERN_US).count, 2);
}

Test(udp_kernel, buffers_stay_untouched_until_used)
{
	size_t pages = TERN_UDP_RX_BYTES / getpagesize(), touched = 0;
	unsigned char resident[TERN_UDP_RX_BYTES / 4096];

	open_pair(IPV4, true);
	send_one(a, b, 0, 100);
	await_total(a, b, 1);
	cr_assert_eq(mincore(tern_udp_of(b->link)->rx_buf, pages * getpagesize(), resident), 0);
	for (size_t i = 0; i < pages; i++)
		touched += resident[i] & 1;
	cr_assert_eq(touched, 1);
}
