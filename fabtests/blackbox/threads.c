/* Many threads at once. These tests also run under ThreadSanitizer. */
#include <pthread.h>

#include "harness/test.h"

#define THREADS 6
#define ROUNDS 200
#define KEY 1

struct worker {
	pthread_t thread;
	uint64_t index;
	struct node *from, *to;
	char *out, *in;
	uint64_t fetched[ROUNDS];
};

static struct worker *new_workers(struct node *from, struct node *to)
{
	struct worker *workers = zeroed(THREADS * sizeof(*workers));

	for (uint64_t i = 0; i < THREADS; i++)
		workers[i] = (struct worker){ .index = i,
					      .from = from,
					      .to = to,
					      .out = zeroed(LARGE),
					      .in = zeroed(LARGE) };
	return workers;
}

static void run_workers(struct worker *workers, void *(*work)(void *))
{
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(workers[i].thread, NULL));
}

static size_t size_in(uint64_t round)
{
	return round % 50 == 0 ? LARGE : round % 5 == 0 ? MEDIUM : SMALL;
}

static void *send_and_receive(void *argument)
{
	struct worker *self = argument;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		uint64_t seed = round * THREADS + self->index;
		size_t len = size_in(round);
		struct op ops[2] = { 0 };

		pattern_fill(self->out, len, seed);
		POST(fi_tsend(self->from->ep, self->out, len, NULL, self->from->peer, self->index,
			      &ops[0]));
		POST(fi_trecv(self->to->ep, self->in, len, NULL, FI_ADDR_UNSPEC, self->index, 0,
			      &ops[1]));
		AWAIT_ALL(ops, 2);
		CHECK_PATTERN(self->in, len, seed);
	}
	return NULL;
}

TEST(threads_share_an_endpoint_and_its_cq)
{
	set("FI_TERN_FAULTS", "drop=1%%,seed=7");
	PAIR(a, b);

	run_workers(new_workers(a, b), send_and_receive);
}

static void *take_tickets(void *argument)
{
	static const uint64_t one = 1;
	struct worker *self = argument;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		struct op op = { 0 };

		POST(fi_fetch_atomic(self->from->ep, &one, 1, NULL, &self->fetched[round], NULL,
				     self->from->peer, 0, KEY, FI_UINT64, FI_SUM, &op));
		AWAIT(&op);
	}
	return NULL;
}

TEST(atomics_are_atomic_across_the_endpoints_of_a_domain)
{
	struct worker *workers = new_workers(NULL, NULL);
	bool taken[THREADS * ROUNDS] = { 0 };
	struct node *first = OPEN();

	node_expose(first, zeroed(sizeof(uint64_t)), sizeof(uint64_t), REMOTE_ACCESS, KEY);
	for (int i = 0; i < THREADS; i++) {
		workers[i].from = OPEN();
		introduce(workers[i].from, i ? OPEN(.sibling = first) : first);
	}
	run_workers(workers, take_tickets);
	for (int i = 0; i < THREADS; i++) {
		for (int round = 0; round < ROUNDS; round++) {
			uint64_t ticket = workers[i].fetched[round];

			CHECK(ticket < COUNT_OF(taken) && !taken[ticket]);
			taken[ticket] = true;
		}
	}
}

static void *register_and_write(void *argument)
{
	struct worker *self = argument;

	for (uint64_t round = 0; round < ROUNDS / 4; round++) {
		fi_addr_t addr = node_insert(self->from, &self->to->name);
		size_t len = size_in(round);
		struct fid_mr *region;
		struct op op = { 0 };

		pattern_fill(self->out, len, round);
		OK(fi_mr_reg(self->to->domain, self->in, len, FI_REMOTE_WRITE, 0, self->index, 0,
			     &region, NULL));
		POST(fi_write(self->from->ep, self->out, len, NULL, addr, 0, self->index, &op));
		AWAIT(&op);
		OK(fi_close(&region->fid));
		CHECK_PATTERN(self->in, len, round);
		CHECK_THAT(node_stats(self->to).rx_bytes, >, len);
		OK(fi_av_remove(self->from->av, &addr, 1, 0));
	}
	return NULL;
}

TEST(regions_and_addresses_come_and_go_during_traffic)
{
	PAIR(a, b);

	run_workers(new_workers(a, b), register_and_write);
}

/* Each thread sends one message and sleeps for one entry, which may be another thread's. */
static void *send_and_sleep(void *argument)
{
	struct worker *self = argument;
	struct fi_cq_tagged_entry entry;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		POST(fi_recv(self->to->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		POST(fi_inject(self->from->ep, NULL, 0, self->from->peer));
		CHECK_EQ(fi_cq_sread(self->to->cq, &entry, 1, NULL, patience_ms()), 1);
	}
	return NULL;
}

TEST(threads_that_sleep_on_one_cq_each_get_an_entry)
{
	PAIR(a, b, .wait_obj = FI_WAIT_UNSPEC, .attention = NO_CALLS);
	struct fi_cq_tagged_entry entry;

	run_workers(new_workers(a, b), send_and_sleep);
	CHECK_EQ(fi_cq_read(b->cq, &entry, 1), -FI_EAGAIN);
}

static void *take_turns(void *argument)
{
	struct worker *self = argument;
	struct fid_cntr *counter = self->to->counters[RECEIVES];

	for (uint64_t turn = self->index; turn < ROUNDS; turn += THREADS) {
		OK(fi_cntr_wait(counter, turn, patience_ms()));
		CHECK_EQ(fi_cntr_read(counter), turn);
		if (turn % 4 == 0) {
			OK(fi_cntr_add(counter, 1));
			continue;
		}
		POST(fi_recv(self->to->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		POST(fi_inject(self->from->ep, NULL, 0, self->from->peer));
	}
	return NULL;
}

TEST(threads_that_sleep_on_one_counter_wake_at_their_thresholds)
{
	PAIR(a, b, .wait_obj = FI_WAIT_UNSPEC, .counters = true, .attention = NO_CALLS);

	run_workers(new_workers(a, b), take_turns);
}
