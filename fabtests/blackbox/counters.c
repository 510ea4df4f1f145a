/* Counters of endpoints and regions. */
#include "harness/test.h"

#define KEY 1

static void await_count(struct fid_cntr *counter, uint64_t count)
{
	OK(fi_cntr_wait(counter, count, patience_ms()));
	CHECK_EQ(fi_cntr_read(counter), count);
}

TEST(each_operation_counts_once_under_its_own_role)
{
	uint64_t *words = zeroed(LARGE), one = 1, before;
	void *buf = zeroed(LARGE);
	PAIR(a, b, .caps = FI_RMA_EVENT, .counters = true, .selective = true);

	node_expose(b, words, LARGE, REMOTE_ACCESS, KEY);
	post_receive(b, LARGE, 1);
	post_receive(b, 0, 2);
	post_send(a, LARGE, 1);
	POST(fi_tinject(a->ep, NULL, 0, a->peer, 2));
	POST(fi_write(a->ep, zeroed(LARGE), LARGE, NULL, a->peer, 0, KEY, NULL));
	POST(fi_inject_write(a->ep, &one, sizeof(one), a->peer, 0, KEY));
	POST(fi_inject_atomic(a->ep, &one, 1, a->peer, 0, KEY, FI_UINT64, FI_SUM));
	POST(fi_read(a->ep, buf, LARGE, NULL, a->peer, 0, KEY, NULL));
	await_count(a->counters[SENDS], 2);
	await_count(a->counters[WRITES], 3);
	await_count(a->counters[READS], 1);
	await_count(b->counters[RECEIVES], 2);
	await_count(b->counters[REMOTE_WRITES], 3);
	await_count(b->counters[REMOTE_READS], 1);

	POST(fi_fetch_atomic(a->ep, &one, 1, NULL, &before, NULL, a->peer, 0, KEY, FI_UINT64,
			     FI_SUM, NULL));
	await_count(a->counters[READS], 2);
	CHECK_EQ(fi_cntr_read(a->counters[WRITES]), 3);
	CHECK(!fi_cntr_read(a->counters[RECEIVES]) && !fi_cntr_read(b->counters[SENDS]));
	for (int role = 0; role < COUNTERS; role++)
		CHECK(!fi_cntr_readerr(a->counters[role]) && !fi_cntr_readerr(b->counters[role]));
}

TEST(an_injected_write_counts_once_it_is_placed)
{
	void *region = zeroed(SMALL);
	PAIR(a, b, .counters = true);

	node_expose(b, region, SMALL, FI_REMOTE_WRITE, KEY);
	for (uint64_t count = 1; count <= 20; count++) {
		POST(fi_inject_write(a->ep, patterned(SMALL, count), SMALL, a->peer, 0, KEY));
		await_count(a->counters[WRITES], count);
		CHECK_PATTERN(region, SMALL, count);
	}
}

static void bind_late(struct node *node, enum counter role, uint64_t flags)
{
	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ 0 }, &node->counters[role], NULL));
	OK(fi_ep_bind(node->ep, &node->counters[role]->fid, flags));
}

TEST(a_counter_bound_after_enabling_counts_from_then_on)
{
	static const uint64_t flags[COUNTERS] = { FI_SEND,  FI_RECV,	    FI_READ,
						  FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };
	struct op ops[2] = { 0 };
	PAIR(a, b, .caps = FI_RMA_EVENT);

	node_expose(b, zeroed(SMALL), SMALL, REMOTE_ACCESS, KEY);
	exchange(a, b);
	for (enum counter role = 0; role < COUNTERS; role++)
		bind_late(role == RECEIVES || role >= REMOTE_READS ? b : a, role, flags[role]);
	transfer(a, b, LARGE);
	POST(fi_write(a->ep, zeroed(SMALL), SMALL, NULL, a->peer, 0, KEY, &ops[0]));
	POST(fi_read(a->ep, zeroed(SMALL), SMALL, NULL, a->peer, 0, KEY, &ops[1]));
	AWAIT_ALL(ops, 2);
	for (enum counter role = 0; role < COUNTERS; role++)
		await_count(a->counters[role] ? a->counters[role] : b->counters[role], 1);
	CHECK_EQ(fi_ep_bind(a->ep, &a->counters[READS]->fid, FI_SEND), -FI_EINVAL);
	CHECK_EQ(fi_close(&a->counters[SENDS]->fid), -FI_EBUSY);
}

ROLE(refuser)
{
	process_meet(parent);
}

TEST(a_failure_counts_as_an_error_and_ends_a_wait)
{
	struct node *node = OPEN(.counters = true);
	struct process *peer = START(refuser, node);
	struct op write = { 0 };
	int result;

	POST(fi_write(node->ep, "x", 1, NULL, node->peer, 0, KEY, &write));
	/* A wait ends on a new error, and the progress thread may have counted this one already. */
	do
		result = fi_cntr_wait(node->counters[WRITES], 1, 100);
	while (result == -FI_ETIMEDOUT && !fi_cntr_readerr(node->counters[WRITES]));
	CHECK(result == -FI_EAVAIL || result == -FI_ETIMEDOUT);
	CHECK_EQ(fi_cntr_readerr(node->counters[WRITES]), 1);
	CHECK_EQ(fi_cntr_read(node->counters[WRITES]), 0);
	AWAIT_ERROR(&write, FI_EACCES);
	process_meet(peer);
	process_join(peer);
}

TEST(a_wait_times_out_below_its_threshold)
{
	struct fid_cntr *counter = OPEN(.counters = true)->counters[SENDS];
	int64_t began_ms = now_ms();

	OK(fi_cntr_set(counter, 5));
	OK(fi_cntr_add(counter, 2));
	CHECK_EQ(fi_cntr_wait(counter, 8, 50), -FI_ETIMEDOUT);
	CHECK_THAT(now_ms() - began_ms, >=, 49);
	await_count(counter, 7);
}

TEST(a_region_counter_alone_drives_progress_and_follows_the_last_byte)
{
	void *region = zeroed(LARGE);
	struct fid_cntr *counter;
	struct fid_mr *mr;

	set("FI_TERN_PROGRESS_THREAD", "off");
	struct node *a = OPEN(), *b = OPEN(.caps = FI_RMA_EVENT, .attention = NO_CALLS);
	uint64_t count = 0;

	introduce(a, b);
	OK(fi_cntr_open(b->domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL));
	OK(fi_mr_reg(b->domain, region, LARGE, REMOTE_ACCESS, 0, KEY, FI_RMA_EVENT, &mr, NULL));
	OK(fi_mr_bind(mr, &counter->fid, FI_REMOTE_WRITE));
	OK(fi_mr_enable(mr));
	FOR_EACH_KIND_OF_SIZE(size) {
		struct op write = { 0 };

		count++;
		POST(fi_write(a->ep, patterned(size, size), size, NULL, a->peer, 0, KEY, &write));
		WAIT_UNTIL(fi_cntr_read(counter) == count);
		CHECK_PATTERN(region, size, size);
		WAIT_UNTIL(fi_cntr_read(counter) == count && write.done);
		AWAIT(&write);
	}
	OK(fi_close(&mr->fid));
	OK(fi_close(&counter->fid));
}
