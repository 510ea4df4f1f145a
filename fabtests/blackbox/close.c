/* Closing, with and without work under way. */
#include <dirent.h>

#include "harness/test.h"

#define LAST_WORDS 200
#define KEY 1

ROLE(hasty_sender)
{
	for (uint64_t tag = 0; tag < LAST_WORDS; tag++)
		POST(fi_tinject(node->ep, patterned(SMALL, tag), SMALL, node->peer, tag));
}

static void hear_last_words(void)
{
	struct node *node = OPEN();

	process_join(START(hasty_sender, node));
	for (uint64_t tag = 0; tag < LAST_WORDS; tag++)
		AWAIT_MESSAGE(post_receive(node, SMALL, tag));
}

TEST_WITH(SHORT, injects_arrive_though_the_sender_closes_and_exits)
{
	hear_last_words();
}

TEST_WITH(SHORT | NETWORK_PATH, injects_arrive_through_loss_though_the_sender_closes_and_exits)
{
	set("FI_TERN_FAULTS", "drop=20%%,reorder=10%%,seed=8");
	set("FI_TERN_LINGER", "%d", patience_ms());
	hear_last_words();
}

ROLE(hasty_receiver)
{
	/* After a ping-pong its ack waits for a reply to ride on, which never comes. */
	for (int round = 0; round < 10; round++)
		exchange_with_peer(node, SMALL);
	AWAIT_MESSAGE(post_receive(node, SMALL, 1));
}

TEST_WITH(SHORT, a_send_succeeds_though_the_receiver_exits_at_once)
{
	struct node *node = OPEN();
	struct process *peer = START(hasty_receiver, node);

	for (int round = 0; round < 10; round++)
		exchange_with_peer(node, SMALL);
	AWAIT(&post_send(node, SMALL, 1)->op);
	process_join(peer);
}

TEST(a_completed_send_can_be_received_after_its_sender_has_closed)
{
	PAIR(a, b);

	AWAIT(&post_send(a, MEDIUM, 1)->op);
	node_close(a);
	AWAIT_MESSAGE(post_receive(b, MEDIUM, 1));
}

TEST(an_unmatched_send_fails_when_the_receiver_closes)
{
	PAIR(a, b);
	struct message *unmatched = post_send(a, LARGE, 1);

	await_unexpected(b, 1);
	node_close(b);
	AWAIT_ERROR(&unmatched->op, FI_ESHUTDOWN);
	CHECK(strcasestr(unmatched->op.error_text, "closed"));
}

enum closing_side {
	SENDER,
	RECEIVER,
	READER,
	TARGET
};

static void close_in_mid_transfer(enum closing_side side)
{
	void *near = mirrored(ENDLESS, 0), *far = mirrored(ENDLESS, 0);
	struct op abandoned = { 0 }, survivor = { 0 };
	PAIR(closing, other);

	if (side == SENDER) {
		POST(fi_send(closing->ep, near, ENDLESS, NULL, closing->peer, &abandoned));
		POST(fi_recv(other->ep, far, ENDLESS, NULL, FI_ADDR_UNSPEC, &survivor));
	} else if (side == RECEIVER) {
		POST(fi_recv(closing->ep, near, ENDLESS, NULL, FI_ADDR_UNSPEC, &abandoned));
		POST(fi_send(other->ep, far, ENDLESS, NULL, other->peer, &survivor));
	} else if (side == READER) {
		node_expose(other, far, ENDLESS, REMOTE_ACCESS, KEY);
		POST(fi_read(closing->ep, near, ENDLESS, NULL, closing->peer, 0, KEY, &abandoned));
	} else {
		node_expose(closing, near, ENDLESS, REMOTE_ACCESS, KEY);
		POST(fi_read(other->ep, far, ENDLESS, NULL, other->peer, 0, KEY, &survivor));
	}
	await_bulk(closing);
	node_close(closing);
	forbid(near, ENDLESS);
	if (side != READER) {
		WAIT_UNTIL(survivor.done);
		AWAIT_ERROR(&survivor,
			    survivor.entry.err == FI_ECANCELED ? FI_ECANCELED : FI_ESHUTDOWN);
	}
	WAIT_UNTIL(node_stats(other).active_peers == 0);
	forbid(far, ENDLESS);
	settle();
}

TEST_WITH(SHORT, a_sender_that_closes_in_mid_transfer_fails_the_receive)
{
	close_in_mid_transfer(SENDER);
}

TEST(a_receiver_that_closes_in_mid_transfer_fails_the_send)
{
	close_in_mid_transfer(RECEIVER);
}

TEST(a_reader_that_closes_in_mid_transfer_releases_the_target)
{
	close_in_mid_transfer(READER);
}

TEST(a_target_that_closes_in_mid_transfer_fails_the_read)
{
	close_in_mid_transfer(TARGET);
}

ROLE(deaf)
{
	exchange_with_peer(node, SMALL);
	serve_forever();
}

/* With no peer timeout, only the linger time can end this close. */
TEST(closing_gives_up_on_a_silent_peer)
{
	set("FI_TERN_PEER_TIMEOUT", "0");
	set("FI_TERN_LINGER", "200");
	struct node *node = OPEN();
	struct process *peer = START(deaf, node);
	int64_t began_ms;

	exchange_with_peer(node, SMALL);
	process_stop(peer);
	POST(fi_inject(node->ep, "x", 1, node->peer));
	began_ms = now_ms();
	node_close(node);
	CHECK_THAT(now_ms() - began_ms, >=, 199);
	process_kill(peer);
}

TEST(an_object_in_use_does_not_close)
{
	PAIR(a, b, .counters = true);

	CHECK_EQ(fi_close(&a->cq->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&a->counters[SENDS]->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&a->av->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&a->domain->fid), -FI_EBUSY);
	CHECK_EQ(fi_close(&a->fabric->fid), -FI_EBUSY);
	exchange(a, b);
}

static int entries_in(const char *path)
{
	DIR *directory = opendir(path);
	int count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void close_with_work_pending(void)
{
	PAIR(a, b, .wait_obj = FI_WAIT_FD, .counters = true);

	exchange(a, b);
	post_receive(a, SMALL, 1);
	FOR_EACH_KIND_OF_SIZE(size)
		post_send(a, size, 2);
	await_unexpected(b, 3);
	test_clean_up();
}

TEST(closing_leaves_no_descriptor_thread_or_memory_behind)
{
	close_with_work_pending();
	settle();
	int descriptors = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
	size_t level = heap_bytes();

	for (int round = 0; round < 20; round++)
		close_with_work_pending();
	CHECK_EQ(entries_in("/proc/self/fd"), descriptors);
	WAIT_UNTIL(entries_in("/proc/self/task") <= threads);
	CHECK_THAT(heap_bytes(), <, level + 64 * KIB);
}
