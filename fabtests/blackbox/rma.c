/* Reads and writes of a peer's memory. */
#include "harness/test.h"

#define KEY UINT64_C(0xabcdef0123456789)
#define DATA UINT64_C(0x8877665544332211)
#define OFFSET 77

static void check_kind(const struct op *op, uint64_t direction)
{
	CHECK_EQ(op->entry.flags & (FI_RMA | FI_READ | FI_WRITE), FI_RMA | direction);
}

static struct op *post_write(struct node *node, const void *buf, size_t len, uint64_t at,
			     uint64_t key)
{
	struct op *op = zeroed(sizeof(*op));

	POST(fi_write(node->ep, buf, len, NULL, node->peer, at, key, op));
	return op;
}

static struct op *post_read(struct node *node, void *buf, size_t len, uint64_t at, uint64_t key)
{
	struct op *op = zeroed(sizeof(*op));

	POST(fi_read(node->ep, buf, len, NULL, node->peer, at, key, op));
	return op;
}

TEST_WITH(SHORT, writes_and_reads_move_exactly_their_range)
{
	static const size_t lens[] = { 0, 1, 128, 129, 1400, 1472, 9000, 64 * KIB + 1, MIB };
	const size_t room = MIB + 2 * OFFSET;
	char *region = zeroed(room);
	PAIR(a, b);

	node_expose(b, region, room, REMOTE_ACCESS, KEY);
	for (size_t i = 0; i < COUNT_OF(lens); i++) {
		size_t len = lens[i];
		char *in = zeroed(len + 1);
		struct op *op = post_write(a, patterned(len, i), len, OFFSET, KEY);

		AWAIT(op);
		check_kind(op, FI_WRITE);
		CHECK_ZERO(region, OFFSET);
		CHECK_PATTERN(region + OFFSET, len, i);
		CHECK_ZERO(region + OFFSET + len, OFFSET);

		op = post_read(a, in, len, OFFSET, KEY);
		AWAIT(op);
		check_kind(op, FI_READ);
		CHECK_PATTERN(in, len, i);
		CHECK_ZERO(in + len, 1);
	}
}

TEST(vectors_and_ranges_are_cut_independently)
{
	char *low = zeroed(LARGE), *high = zeroed(LARGE);
	PAIR(a, b);

	node_expose(b, low, LARGE, REMOTE_ACCESS, 1);
	node_expose(b, high, LARGE, REMOTE_ACCESS, 2);
	FOR_EACH_KIND_OF_SIZE(size) {
		char *out = patterned(size, size), *in = zeroed(size);
		struct iovec from[] = { { out, 7 }, { out + 7, 0 }, { out + 7, size - 7 } };
		struct iovec to[] = { { in, size - 3 }, { in + size - 3, 3 } };
		struct fi_rma_iov ranges[] = { { 5, size / 2, 2 }, { 9, size / 2, 1 } };
		struct op ops[4] = { 0 };
		struct fi_msg_rma write = { from, NULL, 3, a->peer, ranges, 2, &ops[0], 0 };
		struct fi_msg_rma read = { to, NULL, 2, a->peer, ranges, 2, &ops[1], 0 };

		POST(fi_writemsg(a->ep, &write, 0));
		AWAIT(&ops[0]);
		OK(memcmp(high + 5, out, size / 2));
		OK(memcmp(low + 9, out + size / 2, size / 2));
		POST(fi_readmsg(a->ep, &read, 0));
		AWAIT(&ops[1]);
		CHECK_PATTERN(in, size, size);

		memset(in, 0, size);
		POST(fi_writev(a->ep, from, NULL, 3, a->peer, 0, 1, &ops[2]));
		AWAIT(&ops[2]);
		CHECK_PATTERN(low, size, size);
		POST(fi_readv(a->ep, to, NULL, 2, a->peer, 0, 1, &ops[3]));
		AWAIT(&ops[3]);
		CHECK_PATTERN(in, size, size);
	}
}

TEST(a_region_of_several_segments_is_one_range)
{
	struct iovec segments[] = { { zeroed(10), 10 },
				    { zeroed(LARGE), LARGE },
				    { zeroed(9), 9 } };
	const size_t len = 5 + LARGE + 4;
	char *out = patterned(len, 1), *in = zeroed(len);
	struct fid_mr *region;
	PAIR(a, b);

	OK(fi_mr_regv(b->domain, segments, 3, REMOTE_ACCESS, 0, KEY, 0, &region, NULL));
	AWAIT(post_write(a, out, len, 5, KEY));
	OK(memcmp((char *)segments[0].iov_base + 5, out, 5));
	OK(memcmp(segments[1].iov_base, out + 5, LARGE));
	OK(memcmp(segments[2].iov_base, out + 5 + LARGE, 4));
	AWAIT(post_read(a, in, len, 5, KEY));
	CHECK_PATTERN(in, len, 1);
	OK(fi_close(&region->fid));
}

TEST(a_region_may_span_the_address_space)
{
	void *target = zeroed(MEDIUM);
	PAIR(a, b);

	node_expose(b, NULL, SIZE_MAX, REMOTE_ACCESS, KEY);
	AWAIT(post_write(a, patterned(MEDIUM, 1), MEDIUM, (uintptr_t)target, KEY));
	CHECK_PATTERN(target, MEDIUM, 1);
}

static void check_write_event(struct node *node, size_t len)
{
	struct op event;

	NEXT_ENTRY(node, &event);
	CHECK_EQ(event.entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	CHECK(!event.entry.err && !event.entry.op_context);
	CHECK(event.entry.len == len && event.entry.data == DATA);
}

TEST_WITH(SHORT, cq_data_follows_the_last_byte_and_takes_no_receive)
{
	struct node *a = OPEN(), *b = OPEN(.attention = PROGRESS_ONLY);
	void *region = zeroed(LARGE), *small = patterned(SMALL, 1);
	struct op receive = { 0 };

	introduce(a, b);
	node_expose(b, region, LARGE, FI_REMOTE_WRITE, KEY);
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &receive));
	FOR_EACH_KIND_OF_SIZE(size) {
		struct op write = { 0 };

		POST(fi_writedata(a->ep, patterned(size, size), size, NULL, DATA, a->peer, 0, KEY,
				  &write));
		check_write_event(b, size);
		CHECK_PATTERN(region, size, size);
		AWAIT(&write);
	}
	POST(fi_inject_writedata(a->ep, small, SMALL, DATA, a->peer, 0, KEY));
	memset(small, 0, SMALL);
	check_write_event(b, SMALL);
	CHECK_PATTERN(region, SMALL, 1);

	b->options.attention = DISPATCH;
	POST(fi_inject(a->ep, NULL, 0, a->peer));
	AWAIT(&receive);
}

static void check_refused(struct node *node, size_t len, uint64_t at, uint64_t key)
{
	void *buf = patterned(len, 1);

	AWAIT_ERROR(post_write(node, buf, len, at, key), FI_EACCES);
	AWAIT_ERROR(post_read(node, buf, len, at, key), FI_EACCES);
	CHECK_PATTERN(buf, len, 1);
}

TEST_WITH(SHORT, a_wrong_key_or_range_moves_no_byte)
{
	char *memory = zeroed(3 * LARGE);
	PAIR(a, b);

	node_expose(b, memory + LARGE, LARGE, REMOTE_ACCESS, KEY);
	FOR_EACH_KIND_OF_SIZE(size) {
		check_refused(a, size, 0, KEY ^ (UINT64_C(1) << 63));
		check_refused(a, size, LARGE - size + 1, KEY);
		check_refused(a, size, UINT64_MAX - size / 2, KEY);
		check_refused(a, size, UINT64_C(1) << 48, KEY);
	}
	node_withdraw(b);
	check_refused(a, SMALL, 0, KEY);
	CHECK_ZERO(memory, 3 * LARGE);
	exchange(a, b);
	CHECK_EQ(node_stats(a).deaths, 0);
}

TEST(one_bad_range_refuses_the_whole_write)
{
	struct iovec iov = { patterned(2 * SMALL, 1), 2 * SMALL };
	struct fi_rma_iov ranges[] = { { 0, SMALL, KEY }, { 1, SMALL, KEY } };
	void *region = zeroed(SMALL);
	struct op op = { 0 };
	PAIR(a, b);

	node_expose(b, region, SMALL, REMOTE_ACCESS, KEY);
	POST(fi_writemsg(a->ep, &(struct fi_msg_rma){ &iov, NULL, 1, a->peer, ranges, 2, &op, 0 },
			 0));
	AWAIT_ERROR(&op, FI_EACCES);
	CHECK_ZERO(region, SMALL);
}

TEST(a_region_allows_only_its_access)
{
	void *region = patterned(SMALL, 1), *buf = zeroed(SMALL);
	PAIR(a, b);

	node_expose(b, region, SMALL, FI_REMOTE_READ, 1);
	node_expose(b, region, SMALL, FI_REMOTE_WRITE, 2);
	node_expose(b, region, SMALL, FI_SEND | FI_RECV | FI_READ | FI_WRITE, 3);
	AWAIT_ERROR(post_write(a, buf, SMALL, 0, 1), FI_EACCES);
	AWAIT_ERROR(post_read(a, buf, SMALL, 0, 2), FI_EACCES);
	check_refused(a, SMALL, 0, 3);
	CHECK_ZERO(buf, SMALL);
	AWAIT(post_read(a, buf, SMALL, 0, 1));
	CHECK_PATTERN(buf, SMALL, 1);
}

TEST(a_refused_inject_gives_an_error_with_no_context)
{
	PAIR(a, b, .attention = PROGRESS_ONLY);
	struct op error;

	POST(fi_inject_write(a->ep, "x", 1, a->peer, 0, KEY));
	NEXT_ENTRY(a, &error);
	CHECK(error.entry.err == FI_EACCES && !error.entry.op_context);
}

static void close_region_during(uint64_t direction)
{
	void *local = mirrored(ENDLESS, 0), *remote = mirrored(ENDLESS, 0);
	struct op *op;
	PAIR(a, b);

	node_expose(b, remote, ENDLESS, REMOTE_ACCESS, KEY);
	op = direction == FI_READ ? post_read(a, local, ENDLESS, 0, KEY)
				  : post_write(a, local, ENDLESS, 0, KEY);
	await_bulk(b);
	node_withdraw(b);
	forbid(remote, ENDLESS);
	AWAIT_ERROR(op, FI_ECANCELED);
	forbid(local, ENDLESS);
	exchange(a, b);
	CHECK_EQ(node_stats(a).deaths, 0);
}

TEST(closing_a_region_fails_a_write_under_way)
{
	close_region_during(FI_WRITE);
}

TEST(closing_a_region_fails_a_read_under_way)
{
	close_region_during(FI_READ);
}

TEST_WITH(NETWORK_PATH, a_fence_waits_for_the_writes_before_it)
{
	char *region = zeroed(LARGE);

	set("FI_TERN_FAULTS", "drop=5%%,reorder=10%%,seed=2");
	PAIR(a, b, .caps = FI_FENCE);

	node_expose(b, region, LARGE, REMOTE_ACCESS, KEY);
	for (uint64_t round = 0; round < 10; round++) {
		struct op fenced = { 0 }, receive = { 0 }, *write;
		struct fi_rma_iov range = { 0, LARGE, KEY };
		struct iovec in = { zeroed(LARGE), LARGE };
		struct fi_msg_rma read = { &in, NULL, 1, a->peer, &range, 1, &fenced, 0 };
		struct fi_msg notice = { .addr = a->peer, .context = &fenced };

		write = post_write(a, patterned(LARGE, round), LARGE, 0, KEY);
		if (round % 2) {
			POST(fi_readmsg(a->ep, &read, FI_FENCE));
			AWAIT(&fenced);
			CHECK_PATTERN(in.iov_base, LARGE, round);
		} else {
			POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &receive));
			POST(fi_sendmsg(a->ep, &notice, FI_FENCE));
			AWAIT(&receive);
			CHECK_PATTERN(region, LARGE, round);
			AWAIT(&fenced);
		}
		AWAIT(write);
	}
}
