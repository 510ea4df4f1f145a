#include "support.h"

#include <criterion/options.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/bytes.h"
#include "util/clock.h"
#include "util/log.h"
#include "wrap.h"

/* Only a failing test waits this long; it is generous for the sake of emulated hosts. */
#define PATIENCE_NS (60 * TERN_SECOND)

struct fi_provider tern_provider = { .name = "tern" };

static char warnings[16384];
static struct node *nodes[8];

WRAP(int, fi_log_enabled, const struct fi_provider *provider, enum fi_log_level level,
     enum fi_log_subsys subsystem)
{
	return level == FI_LOG_WARN;
}

WRAP(int, fi_log_ready, const struct fi_provider *provider, enum fi_log_level level,
     enum fi_log_subsys subsystem, uint64_t *showtime)
{
	return level == FI_LOG_WARN;
}

__attribute__((format(printf, 6, 7))) void __wrap_fi_log(const struct fi_provider *provider,
							 enum fi_log_level level,
							 enum fi_log_subsys subsystem,
							 const char *function, int line,
							 const char *format, ...);

void __wrap_fi_log(const struct fi_provider *provider, enum fi_log_level level,
		   enum fi_log_subsys subsystem, const char *function, int line, const char *format,
		   ...)
{
	size_t used = strlen(warnings);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(warnings + used, sizeof(warnings) - used, format, arguments);
	va_end(arguments);
}

unsigned warnings_with(const char *text)
{
	unsigned count = 0;

	for (const char *at = warnings; (at = strstr(at, text)); at++)
		count++;
	return count;
}

struct tern_link_settings settings_for(enum tern_link_choice choice, const char *iface)
{
	struct tern_link_settings settings = {
		.choice = choice,
		.socket_buffer_bytes = 4 << 20,
		.offload = true,
		.gid_index = -1,
		.pkey = -1,
		.verbs_traffic_class = -1,
		.service_level = -1,
	};

	snprintf(settings.iface, sizeof(settings.iface), "%s", iface);
	return settings;
}

struct tern_device device_or_skip(const struct tern_link_settings *settings, const char *reason)
{
	struct tern_device *devices, best;
	size_t count;
	int ret = tern_device_list(settings, &devices, &count);

	if (ret == -FI_ENODATA && reason)
		cr_skip_test("%s", reason);
	cr_assert_eq(ret, 0, "no device: %s", warnings);
	best = devices[0];
	free(devices);
	return best;
}

struct tern_link_settings udp_settings_or_skip(const char *host)
{
	struct tern_link_settings settings = settings_for(TERN_LINK_UDP, host);

	device_or_skip(&settings, strchr(host, ':') ? "loopback has no IPv6 address" : NULL);
	return settings;
}

struct node *node_open(const struct tern_link_settings *settings)
{
	struct tern_device device = device_or_skip(settings, NULL);
	size_t slot = 0;
	struct node *node;

	while (nodes[slot])
		slot++;
	node = nodes[slot] = calloc(1, sizeof(*node));
	node->device = device;
	cr_assert_eq(tern_link_domain_open(&device, settings, &node->domain), 0, "%s", warnings);
#if TERN_HAVE_VERBS
	/* Tests count on their first datagram, however slowly an emulator starts a thread. */
	if (settings->choice == TERN_LINK_VERBS)
		neighbours_of(node)->patience_ns = 30 * TERN_SECOND;
#endif
	cr_assert_eq(tern_link_open(node->domain, &device.addr, 0, &node->link), 0, "%s", warnings);
	node->dest.addr = node->link->name;
	return node;
}

void node_close(struct node *node)
{
	for (size_t slot = 0; slot < TERN_COUNT_OF(nodes); slot++)
		if (nodes[slot] == node)
			nodes[slot] = NULL;
	if (node->link)
		node->link->ops->close(node->link);
	if (node->domain)
		tern_link_domain_close(node->domain);
	free(node);
}

void close_nodes(void)
{
	for (size_t slot = 0; slot < TERN_COUNT_OF(nodes); slot++)
		if (nodes[slot])
			node_close(nodes[slot]);
}

void be_patient(void)
{
	static uint64_t deadline_ns;

	if (!deadline_ns)
		deadline_ns = tern_clock_ns() + PATIENCE_NS;
	REQUIRE(tern_clock_ns() < deadline_ns, "waited in vain. Warnings: %s", warnings);
	sched_yield();
}

void write_datagram(uint8_t *buf, uint32_t id, uint32_t size)
{
	tern_put(&buf, size, 2);
	tern_put(&buf, id, 2);
	for (uint32_t i = 0; i < size - MIN_DATAGRAM; i++)
		buf[i] = id * 31 + i + i / 256;
}

void send_run(struct node *from, struct tern_dest *to, uint32_t first_id, uint32_t count,
	      uint32_t size, uint32_t last_size)
{
	struct tern_link *link = from->link;
	struct tern_tx_batch batch;

	while (count) {
		uint32_t used = 0, len = size;

		while (!link->ops->reserve(link, size, &batch)) {
			REQUIRE(link->backlogged, "a full link must ask to be called again");
			node_poll(from);
			be_patient();
		}
		REQUIRE(batch.count && batch.stride >= size, "a reservation without room");
		for (; count && used < batch.count; used++) {
			len = --count ? size : last_size;
			write_datagram(batch.buf + used * batch.stride, first_id++, len);
		}
		link->ops->send(link, to, used, len);
	}
}

void send_one(struct node *from, struct node *to, uint32_t id, uint32_t size)
{
	send_run(from, &to->dest, id, 1, size, size);
}

static void record_datagrams(struct node *node, const struct tern_rx *item)
{
	for (const uint8_t *at = item->data, *end = at + item->len; at < end;) {
		uint8_t expected[TERN_DATAGRAM_MAX];
		const uint8_t *header = at;
		uint32_t size = tern_get(&header, 2), id = tern_get(&header, 2);

		REQUIRE(size >= MIN_DATAGRAM && size <= tern_min(end - at, sizeof(expected)) &&
				id < MAX_IDS && node->total < TERN_COUNT_OF(node->order),
			"a datagram claims id %u and %u bytes of %td", id, size, end - at);
		write_datagram(expected, id, size);
		REQUIRE(!memcmp(at, expected, size), "datagram %u is damaged", id);
		node->order[node->total++] = id;
		node->copies[id]++;
		node->sizes[id] = size;
		at += size;
	}
}

struct tern_rx_batch receive_at(struct node *node, uint64_t now_ns)
{
	struct tern_rx_batch batch;

	node->link->ops->receive(node->link, now_ns, &batch);
	return batch;
}

struct tern_rx_batch node_poll(struct node *node)
{
	struct tern_rx_batch batch = receive_at(node, tern_clock_ns());

	for (uint32_t i = 0; i < batch.count; i++) {
		node->last = batch.items[i];
		node->congested += !!(node->last.flags & TERN_RX_CONGESTED);
		if (node->last.flags & TERN_RX_PORT_CLOSED)
			node->closed_ports++;
		else if (!node->last.len)
			node->empty++;
		else
			record_datagrams(node, &node->last);
	}
	return batch;
}

void await_count(struct node *a, struct node *b, const uint32_t *counter, uint32_t goal)
{
	while (*counter < goal) {
		if (a != b)
			node_poll(a);
		node_poll(b);
		be_patient();
	}
}

void await_total(struct node *from, struct node *to, uint32_t total)
{
	await_count(from, to, &to->total, total);
	while (!node_poll(to).drained)
		be_patient();
	REQUIRE(to->total == total, "%u datagrams came, not %u", to->total, total);
}

void make_busy_peer(struct node *from, struct node *to)
{
	from->link->unwatched = true;
	while (from->link->fd_always_armed) {
		REQUIRE(to->total < 100, "no socket was dedicated");
		send_one(from, to, 0, 64);
		await_total(from, to, to->total + 1);
	}
	to->total = to->copies[0] = 0;
}

void expect_each_once(const struct node *node, uint32_t count)
{
	cr_assert_eq(node->total, count);
	for (uint32_t id = 0; id < count; id++)
		REQUIRE(node->copies[id] == 1, "%u copies of datagram %u", node->copies[id], id);
}

bool is_readable(int fd, int timeout_ms)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	return poll(&entry, 1, timeout_ms) == 1;
}

static bool try_ip(const char *arguments)
{
	char command[512];

	snprintf(command, sizeof(command), "PATH=$PATH:/usr/sbin:/sbin ip %s", arguments);
	return !system(command);
}

void ip(const char *arguments)
{
	cr_assert(try_ip(arguments), "ip %s", arguments);
}

void enter_private_network(void)
{
	if (unshare(CLONE_NEWNET) || !try_ip("link set lo up"))
		cr_skip_test("needs ip(8), and the right to make a network namespace");
}

static void write_proc(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (file) {
		fputs(text, file);
		fclose(file);
	}
}

/* Lets an ordinary user's tests make networks. A process that has threads could not do this. */
static void enter_user_namespace(void)
{
	char uid_map[32];

	snprintf(uid_map, sizeof(uid_map), "0 %u 1", geteuid());
	if (geteuid() && !unshare(CLONE_NEWUSER))
		write_proc("/proc/self/uid_map", uid_map);
}

int main(int argc, char **argv)
{
	struct criterion_test_set *tests;
	bool passed = true;

	enter_user_namespace();
	tests = criterion_initialize();
	if (criterion_handle_args(argc, argv, true))
		passed = criterion_run_all_tests(tests);
	criterion_finalize(tests);
	return !passed;
}
