/*
 * One side of a conversation, through libfabric's public API on loopback. It prints its UDP port,
 * plays its part, and checks every completion and byte. The caller speaks first and closes first.
 *
 * The recordings were made from these scripts, so changing one means recording it again. Each side
 * stays within the 16 KiB of credit that a connection starts with, since later grants may change.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/op.h"

#define LARGE 70000 /* needs a grant, and as a read is streamed */
#define REGION_KEY 0x1122334455667788
#define NUMBERS_KEY 7
#define CQ_DATA 0xfeedfacecafebeef
#define TAG(n) (0xa000000000000000 + (n))

static struct node *node;
static bool is_caller;
static uint8_t outgoing[LARGE + 256], incoming[LARGE];
static uint8_t region[3][LARGE];
static uint64_t numbers[3] = { 10, 20, 30 }; /* the region for atomics */

/* The data has a period of 251, so that a wrong offset shows and the recordings still compress. */
static const uint8_t *data_of(uint8_t seed)
{
	return outgoing + seed;
}

static void check_data(const uint8_t *buf, size_t len, uint8_t seed)
{
	if (memcmp(buf, data_of(seed), len) != 0)
		FAIL("%zu bytes of seed %u are damaged", len, seed);
}

static void check_entry(const struct op *op, uint64_t flags, size_t len)
{
	CHECK_EQ(op->entry.flags & (flags | FI_REMOTE_CQ_DATA), flags);
	CHECK_EQ(op->entry.len, len);
}

static void send_tagged(size_t len, uint8_t seed)
{
	struct op op = { 0 };

	POST(fi_tsend(node->ep, data_of(seed), len, NULL, node->peer, TAG(seed), &op));
	AWAIT(&op);
}

static void receive_tagged(size_t len, uint8_t seed)
{
	struct op op = { 0 };

	POST(fi_trecv(node->ep, incoming, LARGE, NULL, FI_ADDR_UNSPEC, TAG(seed), 0, &op));
	AWAIT(&op);
	check_entry(&op, FI_TAGGED | FI_RECV, len);
	CHECK_EQ(op.entry.tag, TAG(seed));
	check_data(incoming, len, seed);
}

static void round_trip(size_t len, uint8_t seed)
{
	if (is_caller)
		send_tagged(len, seed);
	receive_tagged(len, seed + is_caller);
	if (!is_caller)
		send_tagged(len, seed + 1);
}

static void greeting(void)
{
	round_trip(8, 0);
}

/* The two sides have different job keys. */
static void refusal(void)
{
	struct op op = { 0 };

	if (is_caller) {
		POST(fi_send(node->ep, outgoing, 8, NULL, node->peer, &op));
		AWAIT_ERROR(&op, FI_EACCES);
	} else {
		WAIT_UNTIL(node_stats(node).drop_auth);
	}
}

static void untagged_with_data(size_t len, uint8_t seed)
{
	struct op op = { 0 };

	if (is_caller) {
		POST(fi_senddata(node->ep, data_of(seed), len, NULL, CQ_DATA, node->peer, &op));
		AWAIT(&op);
		return;
	}
	POST(fi_recv(node->ep, incoming, LARGE, NULL, FI_ADDR_UNSPEC, &op));
	AWAIT(&op);
	check_entry(&op, FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA, len);
	CHECK_EQ(op.entry.data, CQ_DATA);
	check_data(incoming, len, seed);
}

/* Enough to share datagrams. The caller closes at once, and they must still arrive. */
static void injected_burst(void)
{
	for (uint8_t i = 0; i < 100; i++) {
		if (is_caller)
			POST(fi_tinject(node->ep, data_of(i), i, node->peer, TAG(i)));
		else
			receive_tagged(i, i);
	}
}

static void messages(void)
{
	static const size_t sizes[] = { 0, 1, 128, 129, 5000 };

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		round_trip(sizes[i], 2 * i);
	untagged_with_data(20, 1);
	untagged_with_data(3000, 2);
	injected_burst();
}

static void large(void)
{
	round_trip(LARGE, 0);
}

/* Long enough for both sides to return the credit that they were granted. */
static void pause_between(void)
{
	large();
	if (is_caller)
		run_for(200);
	greeting();
}

static void write_and_read_back(size_t len, size_t offset, uint8_t seed)
{
	struct op written = { 0 }, read = { 0 };

	POST(fi_write(node->ep, data_of(seed), len, NULL, node->peer, offset, REGION_KEY,
		      &written));
	AWAIT(&written);
	POST(fi_read(node->ep, incoming, len, NULL, node->peer, offset, REGION_KEY, &read));
	AWAIT(&read);
	check_data(incoming, len, seed);
}

static void refused_write(size_t offset, uint64_t key)
{
	struct op op = { 0 };

	POST(fi_write(node->ep, outgoing, 8, NULL, node->peer, offset, key, &op));
	AWAIT_ERROR(&op, FI_EACCES);
}

static void rma(void)
{
	struct op op = { 0 };

	if (is_caller) {
		write_and_read_back(LARGE, 0, 1);
		write_and_read_back(3000, LARGE, 2);
		write_and_read_back(8, LARGE + 3000, 3);
		refused_write(0, REGION_KEY + 1);
		refused_write(sizeof(region) - 7, REGION_KEY);
		POST(fi_writedata(node->ep, data_of(4), 200, NULL, CQ_DATA, node->peer,
				  2 * sizeof(*region), REGION_KEY, &op));
		AWAIT(&op);
		return;
	}
	node->options.attention = PROGRESS_ONLY;
	NEXT_ENTRY(node, &op);
	node->options.attention = DISPATCH;
	check_entry(&op, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, 200);
	CHECK_EQ(op.entry.data, CQ_DATA);
	check_data(region[0], LARGE, 1);
	check_data(region[1], 3000, 2);
	check_data(region[1] + 3000, 8, 3);
	check_data(region[2], 200, 4);
}

static void atomics(void)
{
	uint64_t operands[2] = { 1, 2 }, compare = 30, old[2];
	struct op ops[3] = { 0 };

	if (!is_caller) {
		receive_tagged(0, 0);
		CHECK(numbers[0] == 11 && numbers[1] == 44 && numbers[2] == 1);
		return;
	}
	POST(fi_atomic(node->ep, operands, 2, NULL, node->peer, 0, NUMBERS_KEY, FI_UINT64, FI_SUM,
		       &ops[0]));
	AWAIT(&ops[0]);
	POST(fi_fetch_atomic(node->ep, operands, 2, NULL, old, NULL, node->peer, 0, NUMBERS_KEY,
			     FI_UINT64, FI_PROD, &ops[1]));
	AWAIT(&ops[1]);
	CHECK(old[0] == 11 && old[1] == 22);
	POST(fi_compare_atomic(node->ep, operands, 1, NULL, &compare, NULL, old, NULL, node->peer,
			       16, NUMBERS_KEY, FI_UINT64, FI_CSWAP, &ops[2]));
	AWAIT(&ops[2]);
	CHECK_EQ(old[0], 30);
	send_tagged(0, 0);
}

static void mixed(void)
{
	large();
	for (uint8_t i = 1; i <= 20; i++)
		round_trip(i, 2 * i);
	injected_burst();
}

static bool connected(void)
{
	struct fi_tern_peer_stats stats;
	uint64_t cursor = 0;

	return !node_stats_ops(node)->peer_stats(node->ep, &cursor, &stats, sizeof(stats)) &&
	       stats.connected;
}

static struct name loopback_name(uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct name name = { .len = sizeof(address) };

	memcpy(name.bytes, &address, sizeof(address));
	return name;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} scripts[] = {
		{ "greeting", greeting }, { "refusal", refusal },
		{ "messages", messages }, { "large", large },
		{ "rma", rma },		  { "atomics", atomics },
		{ "mixed", mixed },	  { "pause", pause_between },
	};
	size_t chosen = 0;
	struct fi_tern_ep_stats stats;
	struct name peer;

	while (argc == 4 && chosen < COUNT_OF(scripts) &&
	       strcmp(argv[1], scripts[chosen].name) != 0)
		chosen++;
	if (argc != 4 || chosen == COUNT_OF(scripts))
		FAIL("usage: compat-speaker SCRIPT caller|callee PEER_PORT");
	is_caller = strcmp(argv[2], "caller") == 0;
	for (size_t i = 0; i < sizeof(outgoing); i++)
		outgoing[i] = i % 251;

	node = OPEN(.addr_format = FI_SOCKADDR_IN, .name = loopback_name(0));
	peer = loopback_name(strtoul(argv[3], NULL, 10));
	node->peer = node_insert(node, &peer);
	node_expose(node, region, sizeof(region), REMOTE_ACCESS, REGION_KEY);
	node_expose(node, numbers, sizeof(numbers), REMOTE_ACCESS, NUMBERS_KEY);
	printf("%u\n", ntohs(((struct sockaddr_in *)node->name.bytes)->sin_port));
	fflush(stdout);

	scripts[chosen].play();
	if (!is_caller)
		WAIT_UNTIL(!connected()); /* the caller's goodbye */
	stats = node_stats(node);
	CHECK_EQ(stats.drop_malformed, 0);
	CHECK_EQ(stats.drop_version, 0);
	CHECK_EQ(stats.drop_bad_frame, 0);
	node_close(node);
	return 0;
}
