/* A receiver that posts nothing keeps within its limits, and loses nothing. */
#include <stdlib.h>

#include "harness/test.h"

#define SMALL_COUNT 200000
#define BULK_COUNT 64
#define BULK_LEN (32 * MIB)
#define BULK_EVERY (SMALL_COUNT / BULK_COUNT)

/* Each message's CQ data is its place in the order. */
ROLE(flooder)
{
	struct op *sends = zeroed(BULK_COUNT * sizeof(*sends));
	const void *bulk = patterned(BULK_LEN, 1);
	uint64_t place = 0;

	for (size_t i = 0; i < BULK_COUNT; i++) {
		POST(fi_senddata(node->ep, bulk, BULK_LEN, NULL, place, node->peer, &sends[i]));
		for (place++; place % (BULK_EVERY + 1); place++)
			POST(fi_injectdata(node->ep, &place, sizeof(place), place, node->peer));
	}
	AWAIT_ALL(sends, BULK_COUNT);
	process_meet(parent);
}

TEST(two_gib_and_200000_messages_wait_in_under_100_mib)
{
	uint64_t *in = patterned(BULK_LEN, 0);
	struct node *node = OPEN();
	size_t before = heap_bytes();
	struct process *sender = START(flooder, node);

	await_unexpected(node, SMALL_COUNT + BULK_COUNT);
	CHECK_THAT(heap_bytes() - before, <, 100 * MIB);

	for (uint64_t place = 0; place < SMALL_COUNT + BULK_COUNT; place++) {
		struct op receive = { 0 };

		POST(fi_recv(node->ep, in, BULK_LEN, NULL, FI_ADDR_UNSPEC, &receive));
		AWAIT(&receive);
		CHECK_EQ(receive.entry.data, place);
		if (place % (BULK_EVERY + 1))
			CHECK(receive.entry.len == sizeof(place) && *in == place);
		else
			CHECK_PATTERN(in, BULK_LEN, 1);
	}
	process_meet(sender);
	process_join(sender);
}

TEST(a_posted_receive_is_matched_behind_a_flood_past_the_limit)
{
	enum {
		COUNT = 1000
	};
	struct message *sends[COUNT], *wanted;

	set("FI_TERN_UNEXPECTED_LIMIT", "1M");
	PAIR(a, b);

	wanted = post_receive(b, MEDIUM, COUNT);
	for (uint64_t tag = 0; tag < COUNT; tag++)
		sends[tag] = post_send(a, MEDIUM, tag);
	post_send(a, MEDIUM, COUNT);
	AWAIT_MESSAGE(wanted);
	await_unexpected(b, COUNT);

	for (uint64_t tag = 0; tag < COUNT; tag++)
		AWAIT_MESSAGE(post_receive(b, MEDIUM, tag));
	for (uint64_t tag = 0; tag < COUNT; tag++)
		AWAIT(&sends[tag]->op);
	/* Each peer's guaranteed minimum comes on top of the limit. */
	CHECK_THAT(node_stats(b).unexpected_peak_bytes, <=, MIB + 256 * KIB);
	CHECK_EQ(node_stats(b).unexpected_bytes, 0);
}

TEST(a_limit_that_cannot_be_met_gets_a_warning)
{
	set("FI_TERN_UNEXPECTED_LIMIT", "2G");
	OPEN();
	CHECK(!logged("using 2G"));
	set("FI_TERN_UNEXPECTED_LIMIT", "3G");
	OPEN();
	CHECK(logged("using 2G"));
}

#define ENVELOPES 20000

ROLE(sends_envelopes)
{
	struct op *sends = zeroed(ENVELOPES * sizeof(*sends));
	const void *payload = zeroed(LARGE);

	for (size_t i = 0; i < ENVELOPES; i++)
		POST(fi_inject(node->ep, NULL, 0, node->peer));
	process_meet(parent);
	for (size_t i = 0; i < ENVELOPES; i++)
		POST(fi_send(node->ep, payload, LARGE, NULL, node->peer, &sends[i]));
	serve_forever();
}

/* The manual states these sizes. */
TEST(an_envelope_takes_about_150_bytes_or_440_while_the_sender_has_the_payload)
{
	struct node *node = OPEN();
	size_t before = heap_bytes(), each;
	struct process *sender;

	if (sanitized())
		skip("the sanitizer's allocator has other sizes");
	sender = START(sends_envelopes, node);
	await_unexpected(node, ENVELOPES);
	each = (heap_bytes() - before) / ENVELOPES;
	CHECK_THAT(labs((long)each - 150), <=, 15);
	before = heap_bytes();
	process_meet(sender);
	await_unexpected(node, 2 * (uint64_t)ENVELOPES);
	each = (heap_bytes() - before - node_stats(node).unexpected_bytes) / ENVELOPES;
	CHECK_THAT(labs((long)each - 440), <=, 44);
	process_kill(sender);
}
