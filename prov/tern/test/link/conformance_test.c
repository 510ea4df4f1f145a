/* What link/link.h promises, checked on every link. Each link is a suite. */
#include <fcntl.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>

#include "strict_core.h"
#include "support.h"

static struct tern_link_settings settings;
static struct node *a, *b;

static void open_pair(const char *reason_to_skip)
{
	device_or_skip(&settings, reason_to_skip);
	a = node_open(&settings);
	b = node_open(&settings);
}

static void choose_core(const char *provider, const char *iface)
{
	settings = settings_for(TERN_LINK_CORE, iface);
	snprintf(settings.core_provider, sizeof(settings.core_provider), "%s", provider);
}

static void open_udp(void)
{
	settings = settings_for(TERN_LINK_UDP, "127.0.0.1");
	open_pair(NULL);
}

static void open_udp_ipv6(void)
{
	settings = settings_for(TERN_LINK_UDP, "::1");
	open_pair("loopback has no IPv6 address");
}

static void open_udp_plain(void)
{
	settings = settings_for(TERN_LINK_UDP, "127.0.0.1");
	settings.offload = false;
	open_pair(NULL);
}

static void open_udp_dedicated(void)
{
	open_udp();
	make_busy_peer(a, b);
	make_busy_peer(b, a);
}

/* The wrapper only reorders here, since these tests count what arrives. */
static void open_faults_udp(void)
{
	settings = settings_for(TERN_LINK_UDP, "127.0.0.1");
	settings.faults.reorder = 0.3;
	open_pair(NULL);
}

static void open_faults_core(void)
{
	choose_core(STRICT_CORE, "");
	settings.faults.reorder = 0.3;
	open_pair(NULL);
}

static void open_core_udp(void)
{
	choose_core("udp", "127.0.0.1");
	open_pair(NULL);
}

static void open_core_strict(void)
{
	choose_core(STRICT_CORE, "");
	open_pair(NULL);
}

static void open_core_verbs(void)
{
	choose_core("verbs", "");
	open_pair("libfabric's verbs provider finds no RDMA device: try scripts/soft-roce");
}

static void open_verbs(void)
{
	settings = settings_for(TERN_LINK_VERBS, "");
	open_pair("there is no RDMA device: try scripts/soft-roce");
}

#define ON(link, name)                                                                             \
	Test(link, name, .init = open_##link, .fini = close_nodes)                                 \
	{                                                                                          \
		name();                                                                            \
	}

#define ON_EVERY_LINK(name)                                                                        \
	static void name(void);                                                                    \
	ON(udp, name)                                                                              \
	ON(udp_ipv6, name)                                                                         \
	ON(udp_plain, name)                                                                        \
	ON(udp_dedicated, name)                                                                    \
	ON(faults_udp, name)                                                                       \
	ON(faults_core, name)                                                                      \
	ON(core_udp, name)                                                                         \
	ON(core_strict, name) ON(core_verbs, name) ON(verbs, name) static void name(void)

ON_EVERY_LINK(describes_itself)
{
	const struct tern_link *link = a->link;

	cr_assert_eq(link->name_len, a->device.name_len);
	cr_assert_arr_neq(&link->name, &b->link->name, sizeof(link->name));
	cr_assert_geq(link->max_datagram, TERN_DATAGRAM_MIN);
	cr_assert_leq(link->max_datagram, TERN_DATAGRAM_MAX);
	cr_assert_geq(link->rx_capacity_bytes, link->max_datagram);
	cr_assert_eq(fcntl(link->fd, F_GETFD), FD_CLOEXEC);
	cr_assert_not(link->backlogged);
}

ON_EVERY_LINK(names_survive_the_wire_and_text)
{
	const struct tern_addr zero = { 0 }, *name = &b->link->name;
	struct tern_link *link = a->link;
	char text[TERN_DEVICE_NAME_MAX];
	struct tern_addr addr;

	memset(&addr, 0xff, sizeof(addr));
	cr_assert(link->ops->import(link, name, link->name_len, &addr));
	cr_assert_arr_eq(&addr, name, sizeof(addr));
	cr_assert_not(link->ops->import(link, name, link->name_len - 1, &addr));
	cr_assert_not(link->ops->import(link, &zero, link->name_len, &addr));

	memset(&addr, 0xff, sizeof(addr));
	tern_device_format(&a->device, name, text, sizeof(text));
	cr_assert_eq(tern_device_resolve(&a->device, text, NULL, 0, NULL, &addr), 0, "%s", text);
	cr_assert_arr_eq(&addr, name, sizeof(addr));
	cr_assert_gt(tern_device_reach(&a->device, name, NULL), 0);

	cr_assert_eq(tern_device_resolve(&a->device, NULL, NULL, FI_SOURCE, NULL, &addr), 0);
	cr_assert_eq(tern_device_localise(&a->device, &addr, link->name_len, &addr), 0);
	cr_assert_arr_eq(&addr, &a->device.addr, sizeof(addr));
}

ON_EVERY_LINK(carries_every_size)
{
	uint32_t max = a->link->max_datagram, id = 0;

	for (uint32_t size = max; size >= MIN_DATAGRAM; size -= size / 8 + 1) {
		send_one(a, b, id, size);
		await_total(a, b, id + 1);
		cr_assert_eq(b->sizes[id++], size);
	}
	cr_assert_eq(a->link->send_errors, 0);
}

ON_EVERY_LINK(carries_batches_that_end_short)
{
	uint32_t sent = 0;

	/* Enough to take every ring around several times, from every alignment. */
	for (uint32_t round = 0; round < 100; round++) {
		uint32_t size = round % 2 ? a->link->max_datagram : 100;
		uint32_t count = 1 + round * 7 %
					     tern_min(70, b->link->rx_capacity_bytes /
								  b->link->max_datagram);

		send_run(a, &b->dest, sent, count, size, 50);
		await_total(a, b, sent += count);
		cr_assert_eq(b->sizes[sent - 1], 50);
	}
	expect_each_once(b, sent);
}

ON_EVERY_LINK(keeps_peers_apart_and_reaches_itself)
{
	struct node *receivers[] = { a, b, node_open(&settings) };

	for (uint32_t id = 0; id < 30; id++)
		send_one(a, receivers[id % 3], id, 64);
	for (uint32_t i = 0; i < 3; i++) {
		await_total(a, receivers[i], 10);
		for (uint32_t id = i; id < 30; id += 3)
			cr_assert_eq(receivers[i]->copies[id], 1);
		if (receivers[i]->last.flags & TERN_RX_FROM)
			cr_assert_arr_eq(&receivers[i]->last.from, &a->link->name, TERN_ADDR_MAX);
	}
}

ON_EVERY_LINK(a_reservation_may_be_dropped_and_outlasts_a_receive)
{
	struct tern_link *link = a->link;
	struct tern_tx_batch batch;

	send_run(a, &b->dest, 0, 5, 100, 100);
	while (!link->ops->reserve(link, 500, &batch))
		be_patient();
	write_datagram(batch.buf, 99, 500);
	cr_assert(link->ops->reserve(link, 200, &batch));
	write_datagram(batch.buf, 5, 200);
	await_total(a, b, 5);
	link->ops->send(link, &b->dest, 1, 200);
	await_total(a, b, 6);
	expect_each_once(b, 6);
}

ON_EVERY_LINK(received_data_lasts_until_the_next_receive)
{
	uint8_t expected[300];

	send_one(a, b, 0, sizeof(expected));
	await_count(a, b, &b->total, 1);
	send_run(a, &b->dest, 1, 1000, 400, 400);
	send_run(b, &a->dest, 0, 10, 400, 400);
	b->link->ops->arm(b->link);
	write_datagram(expected, 0, sizeof(expected));
	cr_assert_arr_eq(b->last.data, expected, sizeof(expected));
}

static void flush(struct node *node)
{
	for (; node->link->backlogged; be_patient())
		node_poll(node);
}

ON_EVERY_LINK(wakes_a_sleeper_and_then_lets_it_sleep)
{
	struct tern_link *link = b->link;

	while (!link->ops->arm(link)) {
		node_poll(b);
		be_patient();
	}
	for (uint32_t id = 0; id < 5; id++) {
		cr_assert(node_poll(b).drained);
		cr_assert(link->ops->arm(link));
		/* The strict core has no descriptor, so its sleepers wake by a timer. */
		if (strcmp(settings.core_provider, STRICT_CORE) != 0)
			cr_assert_not(is_readable(link->fd, 5));
		send_one(a, b, id, 64);
		flush(a);
		cr_assert(is_readable(link->fd, 30000));
		await_total(a, b, id + 1);
	}
}

ON_EVERY_LINK(does_not_sleep_on_what_came_before_arming)
{
	send_one(a, b, 0, 64);
	flush(a);
	if (b->link->ops->arm(b->link))
		cr_assert(is_readable(b->link->fd, 30000));
	await_total(a, b, 1);
}

ON_EVERY_LINK(a_forgotten_destination_still_gets_its_datagrams)
{
	for (uint32_t round = 0; round < 10; round++) {
		send_run(a, &b->dest, round * 10, 10, 200, 200);
		a->link->ops->forget(a->link, &b->dest);
		cr_assert_eq(b->dest.route, 0);
		await_total(a, b, round * 10 + 10);
	}
	expect_each_once(b, 100);
}

ON_EVERY_LINK(closing_sends_what_was_accepted)
{
	send_run(a, &b->dest, 0, 21, 200, 200);
	node_close(a);
	await_total(b, b, 21);
	expect_each_once(b, 21);
}

ON_EVERY_LINK(holds_its_stated_capacity)
{
	uint32_t size = b->link->max_datagram, count = b->link->rx_capacity_bytes / size;

	send_run(a, &b->dest, 0, count, size, size);
	flush(a);
	await_total(a, b, count);
}

ON_EVERY_LINK(an_overrun_is_only_loss)
{
	uint32_t size = b->link->max_datagram, count = 4 * (b->link->rx_capacity_bytes / size);

	send_run(a, &b->dest, 1, count, size, size);
	while (!b->copies[0]) {
		while (!node_poll(b).drained)
			be_patient();
		send_one(a, b, 0, 64);
		flush(a);
		is_readable(b->link->fd, 10);
	}
	for (uint32_t id = 1; id <= count; id++)
		cr_assert_leq(b->copies[id], 1);
	cr_assert_gt(b->total, count / 8);
}

ON_EVERY_LINK(a_closed_peer_does_not_harm_another)
{
	struct node *closing = node_open(&settings);
	struct tern_dest gone = closing->dest;

	node_close(closing);
	for (uint32_t id = 0; id < 20; id += 2) {
		send_run(a, &gone, 100, 2, 64, 64);
		send_run(a, &b->dest, id, 2, 64, 64);
		await_total(a, b, id + 2);
	}
	expect_each_once(b, 20);
}
