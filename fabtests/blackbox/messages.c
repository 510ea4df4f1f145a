/* Every form of send and receive, at every size where something changes. */
#include <sys/mman.h>

#include "harness/test.h"

#define TAG UINT64_C(0x8000000000000001)
#define DATA UINT64_C(0xfedcba9876543210)
#define GUARD 64

/* Around the inject size, the usual datagram sizes and the eager limit. */
static const size_t boundaries[] = { 1, 128, 1024, 1472, 8972, 64 * KIB, 256 * KIB };

static void check_received(const struct op *op, size_t len, uint64_t flags)
{
	const uint64_t telling = FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_REMOTE_CQ_DATA;

	CHECK_EQ(op->entry.len, len);
	CHECK_EQ(op->entry.flags & telling, flags | FI_RECV);
	if (flags & FI_TAGGED)
		CHECK_EQ(op->entry.tag, TAG);
	if (flags & FI_REMOTE_CQ_DATA)
		CHECK_EQ(op->entry.data, DATA);
}

static void post_any_receive(struct node *node, uint64_t kind, void *buf, size_t len, struct op *op)
{
	if (kind == FI_TAGGED)
		POST(fi_trecv(node->ep, buf, len, NULL, FI_ADDR_UNSPEC, TAG, 0, op));
	else
		POST(fi_recv(node->ep, buf, len, NULL, FI_ADDR_UNSPEC, op));
}

static void send_one(struct node *a, struct node *b, uint64_t kind, size_t len, bool expected)
{
	char *out = patterned(len, len), *in = zeroed(len + GUARD);
	struct op send = { 0 }, receive = { 0 };

	if (expected)
		post_any_receive(b, kind, in, len + GUARD, &receive);
	if (kind == FI_TAGGED)
		POST(fi_tsend(a->ep, out, len, NULL, a->peer, TAG, &send));
	else
		POST(fi_send(a->ep, out, len, NULL, a->peer, &send));
	if (!expected) {
		await_unexpected(b, 1);
		post_any_receive(b, kind, in, len + GUARD, &receive);
	}
	AWAIT(&send);
	AWAIT(&receive);
	CHECK_EQ(send.entry.flags & (FI_MSG | FI_TAGGED | FI_SEND | FI_RECV), kind | FI_SEND);
	check_received(&receive, len, kind);
	CHECK_PATTERN(in, len, len);
	CHECK_ZERO(in + len, GUARD);
}

static void send_boundary_sizes(uint64_t kind, bool expected)
{
	PAIR(a, b);

	for (size_t i = 0; i < COUNT_OF(boundaries); i++)
		for (size_t len = boundaries[i] - 1; len <= boundaries[i] + 1; len++)
			send_one(a, b, kind, len, expected);
}

TEST_WITH(SHORT, untagged_boundary_sizes_reach_posted_receives)
{
	send_boundary_sizes(FI_MSG, true);
}

TEST(untagged_boundary_sizes_wait_for_their_receives)
{
	send_boundary_sizes(FI_MSG, false);
}

TEST(tagged_boundary_sizes_reach_posted_receives)
{
	send_boundary_sizes(FI_TAGGED, true);
}

TEST_WITH(SHORT, tagged_boundary_sizes_wait_for_their_receives)
{
	send_boundary_sizes(FI_TAGGED, false);
}

/* Where a payload stops fitting a datagram depends on headers, so try them all. */
TEST(every_size_up_to_two_datagrams_arrives)
{
	struct message *sends[3000], *receives[COUNT_OF(sends)];
	PAIR(a, b);

	for (size_t len = 0; len < COUNT_OF(sends); len++) {
		receives[len] = post_receive(b, len, len);
		sends[len] = post_send(a, len, len);
	}
	for (size_t len = 0; len < COUNT_OF(sends); len++) {
		AWAIT(&sends[len]->op);
		AWAIT_MESSAGE(receives[len]);
	}
}

TEST(a_message_beyond_4_gib_arrives)
{
	const size_t body = 4 * GIB, tail = 100001;
	char *out = mirrored(body, tail), *in = mirrored(body, tail);
	struct op send = { 0 }, receive = { 0 };
	PAIR(a, b);

	pattern_fill(out, MIRROR_PERIOD, 1);
	pattern_fill(out + body, tail, 2);
	/* Cheaper than a million page faults, where the kernel has it. */
	madvise(out, body, MADV_POPULATE_READ);
	madvise(in, body, MADV_POPULATE_READ);
	post_any_receive(b, FI_TAGGED, in, body + tail, &receive);
	POST(fi_tsend(a->ep, out, body + tail, NULL, a->peer, TAG, &send));
	while (!receive.done && node_stats(b).rx_bytes < body - 64 * MIB)
		await_bulk(b);
	AWAIT(&send);
	AWAIT(&receive);
	check_received(&receive, body + tail, FI_TAGGED);
	CHECK_PATTERN(in, MIRROR_PERIOD, 1);
	CHECK_PATTERN(in + body, tail, 2);
}

/* Four segments, one of them empty, that lie in memory in reverse order. */
static void cut(struct iovec iov[4], size_t len, size_t first_len)
{
	const size_t lens[4] = { first_len, 0, 1, len - first_len - 1 };
	char *end = (char *)zeroed(len) + len;

	for (int i = 0; i < 4; i++) {
		end -= lens[i];
		iov[i] = (struct iovec){ end, lens[i] };
	}
}

static void send_vectors(struct node *a, struct node *b, uint64_t kind, size_t len, bool as_msg)
{
	struct op send = { 0 }, receive = { 0 };
	const char *flat = patterned(len, 7), *at = flat;
	struct iovec out[4], in[4];
	struct fi_msg msg = { in, NULL, 4, FI_ADDR_UNSPEC, &receive, 0 };
	struct fi_msg_tagged tagged = { in, NULL, 4, FI_ADDR_UNSPEC, TAG, 0, &receive, 0 };

	cut(out, len, len / 3);
	cut(in, len, len / 2);
	for (int i = 0; i < 4; at += out[i++].iov_len)
		memcpy(out[i].iov_base, at, out[i].iov_len);

	if (as_msg && kind == FI_TAGGED) {
		POST(fi_trecvmsg(b->ep, &tagged, 0));
		tagged = (struct fi_msg_tagged){ out, NULL, 4, a->peer, TAG, 0, &send, DATA };
		POST(fi_tsendmsg(a->ep, &tagged, FI_REMOTE_CQ_DATA));
	} else if (as_msg) {
		POST(fi_recvmsg(b->ep, &msg, 0));
		msg = (struct fi_msg){ out, NULL, 4, a->peer, &send, DATA };
		POST(fi_sendmsg(a->ep, &msg, FI_REMOTE_CQ_DATA));
	} else if (kind == FI_TAGGED) {
		POST(fi_trecvv(b->ep, in, NULL, 4, FI_ADDR_UNSPEC, TAG, 0, &receive));
		POST(fi_tsendv(a->ep, out, NULL, 4, a->peer, TAG, &send));
	} else {
		POST(fi_recvv(b->ep, in, NULL, 4, FI_ADDR_UNSPEC, &receive));
		POST(fi_sendv(a->ep, out, NULL, 4, a->peer, &send));
	}
	AWAIT(&send);
	AWAIT(&receive);
	check_received(&receive, len, kind | (as_msg ? FI_REMOTE_CQ_DATA : 0));
	at = flat;
	for (int i = 0; i < 4; at += in[i++].iov_len)
		OK(memcmp(in[i].iov_base, at, in[i].iov_len));
}

TEST_WITH(SHORT, vectors_are_gathered_and_scattered)
{
	PAIR(a, b);

	FOR_EACH_KIND_OF_SIZE(size) {
		for (int as_msg = false; as_msg <= true; as_msg++) {
			send_vectors(a, b, FI_MSG, size, as_msg);
			send_vectors(a, b, FI_TAGGED, size, as_msg);
		}
	}
}

static void receive_and_check(struct node *node, size_t len, uint64_t flags, uint64_t seed)
{
	struct op receive = { 0 };
	void *in = zeroed(len);

	post_any_receive(node, flags & (FI_MSG | FI_TAGGED), in, len, &receive);
	AWAIT(&receive);
	check_received(&receive, len, flags);
	CHECK_PATTERN(in, len, seed);
}

TEST(sends_carry_cq_data)
{
	PAIR(a, b);

	FOR_EACH_KIND_OF_SIZE(size) {
		struct op sends[2] = { 0 };

		POST(fi_senddata(a->ep, patterned(size, 1), size, NULL, DATA, a->peer, &sends[0]));
		POST(fi_tsenddata(a->ep, patterned(size, 2), size, NULL, DATA, a->peer, TAG,
				  &sends[1]));
		receive_and_check(b, size, FI_TAGGED | FI_REMOTE_CQ_DATA, 2);
		receive_and_check(b, size, FI_MSG | FI_REMOTE_CQ_DATA, 1);
		AWAIT_ALL(sends, 2);
	}
}

/* An entry for any of them would have no context, and fail the test. */
TEST_WITH(SHORT, injects_free_the_buffer_at_once_and_give_no_entry)
{
	PAIR(a, b);
	size_t len = a->info->tx_attr->inject_size;
	void *out = patterned(len, 1);

	POST(fi_inject(a->ep, out, len, a->peer));
	pattern_fill(out, len, 2);
	POST(fi_injectdata(a->ep, out, len, DATA, a->peer));
	pattern_fill(out, len, 3);
	POST(fi_tinject(a->ep, out, len, a->peer, TAG));
	pattern_fill(out, len, 4);
	POST(fi_tinjectdata(a->ep, out, len, DATA, a->peer, TAG));
	pattern_fill(out, len, 5);

	receive_and_check(b, len, FI_MSG, 1);
	receive_and_check(b, len, FI_MSG | FI_REMOTE_CQ_DATA, 2);
	receive_and_check(b, len, FI_TAGGED, 3);
	receive_and_check(b, len, FI_TAGGED | FI_REMOTE_CQ_DATA, 4);
	settle();
}

TEST(a_message_with_no_buffer_and_no_context_completes)
{
	PAIR(a, b, .attention = PROGRESS_ONLY);
	struct op entry;

	POST(fi_recvmsg(b->ep, &(struct fi_msg){ .addr = FI_ADDR_UNSPEC }, 0));
	POST(fi_sendmsg(a->ep, &(struct fi_msg){ .addr = a->peer }, 0));
	NEXT_ENTRY(a, &entry);
	CHECK(!entry.entry.err && !entry.entry.op_context && (entry.entry.flags & FI_SEND));
	NEXT_ENTRY(b, &entry);
	CHECK(!entry.entry.err && !entry.entry.op_context);
	check_received(&entry, 0, FI_MSG);
}

TEST(impossible_sends_are_refused)
{
	PAIR(a, b);
	size_t too_long = a->info->tx_attr->inject_size + 1;
	size_t too_many = a->info->tx_attr->iov_limit + 1;
	struct iovec *iov = zeroed(too_many * sizeof(*iov));
	void *buf = zeroed(too_long);
	struct op never = { 0 };

	CHECK_EQ(fi_inject(a->ep, buf, too_long, a->peer), -FI_EMSGSIZE);
	CHECK_EQ(fi_send(a->ep, buf, a->info->ep_attr->max_msg_size + 1, NULL, a->peer, &never),
		 -FI_EMSGSIZE);
	CHECK_EQ(fi_sendv(a->ep, iov, NULL, too_many, a->peer, &never), -FI_EINVAL);
	CHECK_EQ(fi_recvv(a->ep, iov, NULL, too_many, FI_ADDR_UNSPEC, &never), -FI_EINVAL);
	CHECK_EQ(fi_send(a->ep, buf, 1, NULL, a->peer + 1, &never), -FI_EINVAL);
	CHECK_EQ(fi_send(a->ep, buf, 1, NULL, FI_ADDR_UNSPEC, &never), -FI_EINVAL);
	exchange(a, b);
	CHECK(!never.done && node_stats(b).unexpected_msgs == 0);
}

static void truncate_one(struct node *a, struct node *b, size_t len, size_t room, bool expected)
{
	struct op send = { 0 }, receive = { 0 };
	char *in = zeroed(len);

	if (expected)
		post_any_receive(b, FI_TAGGED, in, room, &receive);
	POST(fi_tsenddata(a->ep, patterned(len, 1), len, NULL, DATA, a->peer, TAG, &send));
	if (!expected) {
		await_unexpected(b, 1);
		post_any_receive(b, FI_TAGGED, in, room, &receive);
	}
	AWAIT(&send);
	AWAIT_ERROR(&receive, FI_ETRUNC);
	check_received(&receive, room, FI_TAGGED | FI_REMOTE_CQ_DATA);
	CHECK_EQ(receive.entry.olen, len - room);
	CHECK_PATTERN(in, room, 1);
	CHECK_ZERO(in + room, len - room);
}

TEST_WITH(SHORT, truncation_fills_the_buffer_and_harms_nothing_later)
{
	PAIR(a, b);

	FOR_EACH_KIND_OF_SIZE(size) {
		for (int expected = false; expected <= true; expected++) {
			truncate_one(a, b, size, 0, expected);
			truncate_one(a, b, size, 10, expected);
			truncate_one(a, b, size, size - 1, expected);
		}
	}
	exchange(a, b);
}

TEST(sends_held_by_fi_more_leave_without_a_last_one)
{
	struct op sends[20] = { 0 };
	PAIR(a, b);

	exchange(a, b);
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		struct iovec iov = { patterned(SMALL, i), SMALL };

		POST(fi_sendmsg(a->ep, &(struct fi_msg){ &iov, NULL, 1, a->peer, &sends[i], 0 },
				FI_MORE));
	}
	for (size_t i = 0; i < COUNT_OF(sends); i++)
		receive_and_check(b, SMALL, FI_MSG, i);
	AWAIT_ALL(sends, COUNT_OF(sends));
}

/* Each buffer is also overwritten the moment that its send completes: no resend may read it. */
TEST_WITH(SHORT | NETWORK_PATH, mixed_sizes_keep_their_order_through_loss)
{
	enum {
		COUNT = 300
	};
	struct op *sends = zeroed(COUNT * sizeof(*sends));
	struct op *receives = zeroed(COUNT * sizeof(*receives));
	struct iovec out[COUNT];
	void *in[COUNT];

	set("FI_TERN_FAULTS", "drop=10%%,dup=5%%,reorder=10%%,seed=1");
	PAIR(a, b);

	for (size_t i = 0; i < COUNT; i++) {
		size_t len = scramble(i) % (i % 20 ? i % 2 ? SMALL : MEDIUM : LARGE);

		out[i] = (struct iovec){ patterned(len, i), len };
		in[i] = zeroed(len);
		post_any_receive(b, FI_MSG, in[i], len, &receives[i]);
		POST(fi_sendv(a->ep, &out[i], NULL, 1, a->peer, &sends[i]));
	}
	for (size_t i = 0; i < COUNT; i++) {
		AWAIT(&sends[i]);
		memset(out[i].iov_base, 0, out[i].iov_len);
	}
	for (size_t i = 0; i < COUNT; i++) {
		AWAIT(&receives[i]);
		CHECK_EQ(receives[i].entry.len, out[i].iov_len);
		CHECK_PATTERN(in[i], out[i].iov_len, i);
	}
	CHECK_THAT(node_stats(a).resent_pkts, >, 0);
}
