/* Which receive gets which message: tags, sources, peeking, claiming and cancelling. */
#include "harness/test.h"

#define DATA UINT64_C(0x1122334455667788)

static struct op *post_masked(struct node *node, uint64_t tag, uint64_t ignore)
{
	struct op *op = zeroed(sizeof(*op));

	POST(fi_trecv(node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, tag, ignore, op));
	return op;
}

static void send_numbered(struct node *node, uint64_t tag, uint64_t number)
{
	POST(fi_tinjectdata(node->ep, NULL, 0, number, node->peer, tag));
}

static uint64_t number_in(struct op *receive)
{
	AWAIT(receive);
	return receive->entry.data;
}

static void probe(struct node *node, struct op *op, struct iovec iov, uint64_t tag, uint64_t flags)
{
	struct fi_msg_tagged msg = { &iov, NULL, iov.iov_base != NULL, node->peer, tag, 0, op, 0 };

	op->done = false;
	POST(fi_trecvmsg(node->ep, &msg, flags));
}

static void peek(struct node *node, struct op *op, uint64_t tag, uint64_t flags)
{
	probe(node, op, (struct iovec){ 0 }, tag, FI_PEEK | flags);
}

static void check_absent(struct node *node, uint64_t tag)
{
	struct op op = { 0 };

	peek(node, &op, tag, 0);
	AWAIT_ERROR(&op, FI_ENOMSG);
	CHECK_EQ(op.entry.tag, tag);
}

TEST(all_64_bits_of_a_tag_match)
{
	struct op *receives[64];
	PAIR(a, b);

	for (int bit = 0; bit < 64; bit++)
		receives[bit] = post_masked(b, UINT64_C(1) << bit, 0);
	send_numbered(a, 0, 64);
	for (int bit = 63; bit >= 0; bit--)
		send_numbered(a, UINT64_C(1) << bit, bit);
	for (int bit = 0; bit < 64; bit++)
		CHECK_EQ(number_in(receives[bit]), bit);
}

TEST(exact_and_wildcard_receives_match_in_posting_order)
{
	PAIR(a, b);
	struct op *other = post_masked(b, 0x20, 0x0f);
	struct op *receives[] = { post_masked(b, 0x15, 0), post_masked(b, 0x1f, 0x0f),
				  post_masked(b, 0x15, 0), post_masked(b, 0, UINT64_MAX),
				  post_masked(b, 0x15, 0) };

	for (size_t i = 0; i < COUNT_OF(receives); i++)
		send_numbered(a, 0x15, i);
	for (size_t i = 0; i < COUNT_OF(receives); i++) {
		CHECK_EQ(number_in(receives[i]), i);
		CHECK_EQ(receives[i]->entry.tag, 0x15);
	}
	CHECK(!other->done);
}

TEST(a_receive_takes_the_oldest_message_that_matches)
{
	static const uint64_t tags[] = { 0x21, 0x11, 0x12, 0x11, 0x22 };
	PAIR(a, b);

	for (size_t i = 0; i < COUNT_OF(tags); i++)
		send_numbered(a, tags[i], i);
	await_unexpected(b, COUNT_OF(tags));
	CHECK_EQ(number_in(post_masked(b, 0x10, 0x0f)), 1);
	CHECK_EQ(number_in(post_masked(b, 0x11, 0)), 3);
	CHECK_EQ(number_in(post_masked(b, 0, UINT64_MAX)), 0);
	CHECK_EQ(number_in(post_masked(b, 0x02, 0xf0)), 2);
	CHECK_EQ(number_in(post_masked(b, 0, UINT64_MAX)), 4);
}

TEST(tagged_and_untagged_messages_never_meet)
{
	struct op untagged = { 0 };
	PAIR(a, b);
	struct op *tagged = post_masked(b, 0, UINT64_MAX);

	POST(fi_injectdata(a->ep, NULL, 0, 1, a->peer));
	send_numbered(a, 0, 2);
	CHECK_EQ(number_in(tagged), 2);
	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &untagged));
	CHECK_EQ(number_in(&untagged), 1);
}

TEST(twenty_thousand_tags_match_in_reverse_order)
{
	enum {
		COUNT = 20000
	};
	struct op *receives = zeroed(COUNT * sizeof(*receives));
	PAIR(a, b);

	for (uint64_t tag = 0; tag < COUNT; tag++)
		POST(fi_trecv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, tag, 0, &receives[tag]));
	for (uint64_t tag = COUNT; tag-- > 0;)
		send_numbered(a, tag, tag);
	for (uint64_t tag = 0; tag < COUNT; tag++)
		CHECK_EQ(number_in(&receives[tag]), tag);
}

TEST(a_directed_receive_takes_only_its_source)
{
	struct node *server = OPEN(.caps = FI_DIRECTED_RECV), *first = OPEN(), *second = OPEN();
	struct message *posted;
	fi_addr_t first_addr;

	introduce(first, server);
	first_addr = server->peer;
	introduce(second, server);

	posted = post_receive_from(server, server->peer, 20, 1);
	post_send(first, 10, 1);
	await_unexpected(server, 1);
	post_send(second, 20, 1);
	AWAIT_MESSAGE(posted);

	post_send(second, 30, 1);
	await_unexpected(server, 2);
	AWAIT_MESSAGE(post_receive_from(server, server->peer, 30, 1));
	check_absent(server, 1);
	AWAIT_MESSAGE(post_receive_from(server, first_addr, 10, 1));
}

TEST(the_source_is_ignored_without_fi_directed_recv)
{
	PAIR(a, b);
	struct message *receive = post_receive_from(b, node_insert(b, &b->name), SMALL, 1);

	post_send(a, SMALL, 1);
	AWAIT_MESSAGE(receive);
}

TEST(a_peek_describes_a_message_and_leaves_it)
{
	PAIR(a, b);

	FOR_EACH_KIND_OF_SIZE(size) {
		struct op send = { 0 }, op = { 0 };

		check_absent(b, 5);
		POST(fi_tsenddata(a->ep, patterned(size, 5), size, NULL, DATA, a->peer, 5, &send));
		await_unexpected(b, 1);
		check_absent(b, 6);
		peek(b, &op, 5, 0);
		AWAIT(&op);
		CHECK(op.entry.len == size && op.entry.tag == 5 && op.entry.data == DATA);
		CHECK(op.entry.flags & FI_REMOTE_CQ_DATA);
		AWAIT_MESSAGE(post_receive(b, size, 5));
		AWAIT(&send);
	}
}

TEST(a_claimed_message_goes_to_its_claim_alone)
{
	PAIR(a, b);

	FOR_EACH_KIND_OF_SIZE(size) {
		struct message *first = post_send(a, size, 5);
		struct iovec in = { zeroed(size), size };
		struct op claim = { 0 };

		post_send(a, 1, 5);
		await_unexpected(b, 2);
		peek(b, &claim, 5, FI_CLAIM);
		AWAIT(&claim);
		CHECK_EQ(claim.entry.len, size);
		AWAIT_MESSAGE(post_receive(b, 1, 5));
		check_absent(b, 5);

		probe(b, &claim, in, 5, FI_CLAIM);
		AWAIT(&claim);
		CHECK(claim.entry.len == size && claim.entry.tag == 5);
		CHECK_PATTERN(in.iov_base, size, 5);
		AWAIT(&first->op);
	}
}

static void discard_each_kind(bool claim_first)
{
	PAIR(a, b);

	FOR_EACH_KIND_OF_SIZE(size) {
		struct message *send = post_send(a, size, 5);
		struct op op = { 0 };

		await_unexpected(b, 1);
		peek(b, &op, 5, claim_first ? FI_CLAIM : FI_DISCARD);
		AWAIT(&op);
		if (claim_first)
			probe(b, &op, (struct iovec){ 0 }, 5, FI_CLAIM | FI_DISCARD);
		AWAIT(&op);
		CHECK_EQ(op.entry.tag, 5);
		AWAIT(&send->op);
		check_absent(b, 5);
	}
	exchange(a, b);
	CHECK_EQ(node_stats(b).unexpected_bytes, 0);
}

TEST(a_discard_drops_the_message_and_releases_its_sender)
{
	discard_each_kind(false);
}

TEST(a_claimed_message_can_be_discarded)
{
	discard_each_kind(true);
}

TEST(a_cancelled_receive_ends_once_and_matches_nothing)
{
	PAIR(a, b);
	struct message *cancelled = post_receive(b, SMALL, 9), *kept = post_receive(b, SMALL, 9);
	struct op untagged = { 0 };

	POST(fi_recv(b->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &untagged));
	OK(fi_cancel(&b->ep->fid, &untagged));
	OK(fi_cancel(&b->ep->fid, &cancelled->op));
	AWAIT_ERROR(&untagged, FI_ECANCELED);
	AWAIT_ERROR(&cancelled->op, FI_ECANCELED);
	CHECK_EQ(cancelled->op.entry.tag, 9);

	fi_cancel(&b->ep->fid, &cancelled->op);
	post_send(a, SMALL, 9);
	AWAIT_MESSAGE(kept);
	CHECK_ZERO(cancelled->buf, SMALL);
}

TEST(a_cancelled_send_ends_without_a_receive_and_matches_nothing)
{
	PAIR(a, b);
	struct message *cancelled = post_send(a, 1 << 20, 9), *receive;

	receive = post_receive(b, SMALL, 1);
	post_send(a, SMALL, 1);
	AWAIT_MESSAGE(receive);
	OK(fi_cancel(&a->ep->fid, &cancelled->op));
	AWAIT_ERROR(&cancelled->op, FI_ECANCELED);

	/* Once this one is in, so is the news of the cancellation. */
	receive = post_receive(b, SMALL, 2);
	post_send(a, SMALL, 2);
	AWAIT_MESSAGE(receive);
	receive = post_receive(b, SMALL, 9);
	post_send(a, SMALL, 9);
	AWAIT_MESSAGE(receive);
}

TEST(a_cancel_that_races_with_the_message_loses_nothing)
{
	PAIR(a, b);

	for (uint64_t tag = 0; tag < 60; tag++) {
		size_t len = tag % 2 ? LARGE : SMALL;
		struct message *receive = post_receive(b, len, tag), *send = post_send(a, len, tag);

		for (uint64_t polls = 0; polls < tag % 3; polls++)
			fi_cq_read(b->cq, NULL, 0);
		fi_cancel(&b->ep->fid, &receive->op);
		WAIT_UNTIL(receive->op.done);
		if (receive->op.entry.err == FI_ECANCELED)
			receive = post_receive(b, len, tag);
		AWAIT_MESSAGE(receive);
		AWAIT(&send->op);
	}
}
