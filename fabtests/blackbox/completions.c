/* What a completion means, and when there is one. */
#include "harness/test.h"

static void send_with(struct node *node, void *buf, size_t len, struct op *op, uint64_t flags)
{
	struct iovec iov = { buf, len };
	struct fi_msg_tagged msg = { &iov, NULL, 1, node->peer, 1, 0, op, 0 };

	POST(fi_tsendmsg(node->ep, &msg, flags));
}

TEST(a_small_send_completes_at_every_level_without_a_receive)
{
	static const uint64_t levels[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE };
	PAIR(a, b);

	for (size_t i = 0; i < COUNT_OF(levels); i++) {
		struct op send = { 0 };
		void *out = patterned(SMALL, 1);

		send_with(a, out, SMALL, &send, levels[i]);
		AWAIT(&send);
		memset(out, 0, SMALL);
		if (levels[i] != FI_INJECT_COMPLETE)
			CHECK_EQ(node_stats(b).unexpected_msgs, 1);
		AWAIT_MESSAGE(post_receive(b, SMALL, 1));
	}
}

ROLE(late_receiver)
{
	exchange_with_peer(node, SMALL);
	for (int i = 0; i < 3; i++)
		AWAIT_MESSAGE(post_receive(node, SMALL, 1));
	process_meet(parent);
}

TEST(only_inject_complete_does_not_wait_for_the_peer)
{
	struct op inject = { 0 }, transmit = { 0 }, delivery = { 0 };
	struct node *node = OPEN();
	struct process *peer = START(late_receiver, node);
	void *out = patterned(SMALL, 1);

	exchange_with_peer(node, SMALL);
	process_stop(peer);
	send_with(node, out, SMALL, &inject, FI_INJECT_COMPLETE);
	send_with(node, out, SMALL, &transmit, FI_TRANSMIT_COMPLETE);
	send_with(node, out, SMALL, &delivery, FI_DELIVERY_COMPLETE);
	AWAIT(&inject);
	settle();
	CHECK(!transmit.done && !delivery.done);
	process_continue(peer);
	AWAIT(&transmit);
	AWAIT(&delivery);
	process_meet(peer);
	process_join(peer);
}

TEST(delivery_complete_means_that_the_posted_buffer_is_filled)
{
	PAIR(a, b, .tx_op_flags = FI_DELIVERY_COMPLETE);

	FOR_EACH_KIND_OF_SIZE(size) {
		struct message *receive = post_receive(b, size, size);

		AWAIT(&post_send(a, size, size)->op);
		CHECK_PATTERN(receive->buf, size, size);
	}
}

static void check_completes_on_match(struct node *to, struct op *send, size_t len)
{
	await_unexpected(to, 1);
	settle();
	CHECK(!send->done);
	AWAIT_MESSAGE(post_receive(to, len, 1));
	AWAIT(send);
}

TEST(match_complete_waits_for_a_receive)
{
	struct op empty = { 0 };
	PAIR(a, b);

	send_with(a, NULL, 0, &empty, FI_MATCH_COMPLETE);
	check_completes_on_match(b, &empty, 0);
	FOR_EACH_KIND_OF_SIZE(size) {
		struct op send = { 0 };

		send_with(a, patterned(size, 1), size, &send, FI_MATCH_COMPLETE);
		check_completes_on_match(b, &send, size);
	}
}

TEST(match_complete_can_be_the_default_of_sends_and_writes)
{
	void *target = zeroed(SMALL);
	struct op write = { 0 };
	PAIR(a, b, .tx_op_flags = FI_MATCH_COMPLETE);

	check_completes_on_match(b, &post_send(a, SMALL, 1)->op, SMALL);
	node_expose(b, target, SMALL, FI_REMOTE_WRITE, 1);
	POST(fi_write(a->ep, patterned(SMALL, 2), SMALL, NULL, a->peer, 0, 1, &write));
	AWAIT(&write);
	CHECK_PATTERN(target, SMALL, 2);
}

TEST(the_inject_flag_frees_the_buffer_and_still_completes)
{
	void *out = patterned(SMALL, 1);
	struct op send = { 0 };
	PAIR(a, b);

	send_with(a, out, SMALL, &send, FI_INJECT);
	memset(out, 0, SMALL);
	AWAIT(&send);
	AWAIT_MESSAGE(post_receive(b, SMALL, 1));
}

TEST(selective_completion_reports_what_was_asked_and_every_error)
{
	struct op quiet = { 0 }, loud[2] = { 0 }, failed = { 0 };
	struct iovec in = { zeroed(SMALL), SMALL };
	void *out = patterned(SMALL, 1);
	PAIR(a, b, .selective = true);
	struct fi_msg_tagged receive = { &in, NULL, 1, FI_ADDR_UNSPEC, 1, 0, &loud[0], 0 };
	struct message *unreported = post_receive(b, SMALL, 1);

	POST(fi_trecvmsg(b->ep, &receive, FI_COMPLETION));
	send_with(a, out, SMALL, &quiet, 0);
	send_with(a, out, SMALL, &loud[1], FI_COMPLETION);
	POST(fi_write(a->ep, out, SMALL, NULL, a->peer, 0, 1, &failed));
	AWAIT_ALL(loud, 2);
	AWAIT_ERROR(&failed, FI_EACCES);
	settle();
	CHECK(!quiet.done && !unreported->op.done);
	CHECK_PATTERN(unreported->buf, SMALL, 1);
}

TEST(default_flags_apply_only_to_calls_without_flags)
{
	PAIR(a, b, .selective = true, .tx_op_flags = FI_COMPLETION);
	struct op quiet = { 0 };

	send_with(a, NULL, 0, &quiet, 0);
	POST(fi_tinject(a->ep, NULL, 0, a->peer, 1));
	AWAIT(&post_send(a, SMALL, 1)->op);
	settle();
	CHECK(!quiet.done);
}

TEST(a_cq_of_8_entries_read_slowly_loses_nothing)
{
	enum {
		COUNT = 2000
	};
	struct message *sends[COUNT], *receives[COUNT];
	PAIR(a, b, .cq_size = 8, .attention = PROGRESS_ONLY);

	for (uint64_t tag = 0; tag < COUNT; tag++) {
		receives[tag] = post_receive(b, SMALL, tag);
		sends[tag] = post_send(a, SMALL, tag);
	}
	post_send(a, SMALL, COUNT);
	await_unexpected(b, 1);
	a->options.attention = b->options.attention = DISPATCH;
	for (uint64_t tag = 0; tag < COUNT; tag++) {
		AWAIT(&sends[tag]->op);
		AWAIT_MESSAGE(receives[tag]);
	}
}

TEST(each_cq_format_writes_entries_of_its_own_size)
{
	static const size_t sizes[] = {
		[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
		[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
		[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
		[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
	};
	struct node *a = OPEN();

	for (int format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_TAGGED; format++) {
		struct node *b = OPEN(.cq_format = format, .attention = PROGRESS_ONLY);
		struct message *receives[] = { post_receive(b, 1, 1), post_receive(b, 2, 2) };
		size_t size = sizes[format];
		char *entries = zeroed(3 * size);

		introduce(a, b);
		AWAIT(&post_send(a, 1, 1)->op);
		AWAIT(&post_send(a, 2, 2)->op);
		CHECK_EQ(fi_cq_read(b->cq, entries, 3), 2);
		for (size_t i = 0; i < 2; i++) {
			struct fi_cq_tagged_entry entry = { .len = i + 1, .tag = i + 1 };

			memcpy(&entry, entries + i * size, size);
			CHECK(entry.op_context == &receives[i]->op);
			CHECK(entry.len == i + 1 && entry.tag == i + 1);
		}
		CHECK_ZERO(entries + 2 * size, size);
	}
}
