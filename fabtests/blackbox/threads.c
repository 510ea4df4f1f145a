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

TEST_WITH(NETWORK_PATH, threads_share_an_endpoint_and_its_cq)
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

/* A thread whose cancellation is pending from the start, or is requested later. */
struct victim {
	void (*work)(struct node *node);
	struct node *node;
	bool pending, finished;
};

static void *run_victim(void *argument)
{
	struct victim *victim = argument;

	if (victim->pending)
		OK(pthread_cancel(pthread_self()));
	victim->work(victim->node);
	victim->finished = true;
	pthread_testcancel();
	return NULL;
}

/* True if work returned before the cancellation took effect. */
static bool survives_cancel(void (*work)(struct node *node), struct node *node, bool pending)
{
	struct victim victim = { work, node, pending, false };
	pthread_t thread;
	void *result;

	OK(pthread_create(&thread, NULL, run_victim, &victim));
	if (!pending) {
		sleep_ms(20);
		OK(pthread_cancel(thread));
	}
	OK(pthread_join(thread, &result));
	CHECK(result == PTHREAD_CANCELED);
	return victim.finished;
}

static struct fid_eq *event_queue;

static void wait_on_cq(struct node *node)
{
	fi_cq_sread(node->cq, &(struct fi_cq_tagged_entry){ 0 }, 1, NULL, -1);
}

static void wait_on_counter(struct node *node)
{
	fi_cntr_wait(node->counters[SENDS], 1, -1);
}

static void wait_on_eq(struct node *node)
{
	fi_eq_sread(event_queue, &(uint32_t){ 0 }, NULL, 0, -1, 0);
}

TEST(a_thread_that_is_cancelled_in_a_wait_leaves_the_domain_working)
{
#ifdef __SANITIZE_THREAD__
	skip("TSan overlooks the locking of a thread that was cancelled inside ppoll");
#endif
	void (*const waits[])(struct node *) = { wait_on_cq, wait_on_counter, wait_on_eq };
	struct node *a = OPEN(),
		    *b = OPEN(.wait_obj = FI_WAIT_UNSPEC, .counters = true, .attention = NO_CALLS);

	introduce(a, b);
	node_expose(b, zeroed(SMALL), SMALL, FI_REMOTE_READ, KEY);
	OK(fi_eq_open(b->fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC }, &event_queue,
		      NULL));
	for (size_t i = 0; i < 2 * COUNT_OF(waits); i++) {
		struct op read = { 0 };

		CHECK(!survives_cancel(waits[i / 2], b, i % 2));
		/* Only b's progress thread can serve this. */
		POST(fi_read(a->ep, zeroed(SMALL), SMALL, NULL, a->peer, 0, KEY, &read));
		AWAIT(&read);
	}
	OK(fi_eq_write(event_queue, 0, NULL, 0, 0));
	OK(fi_close(&event_queue->fid));
}

/* These log, connect, draw random numbers, wake other threads, and close the newest node. */
static void make_calls_that_do_not_wait(struct node *node)
{
	struct node *passing = open_nodes;
	struct fid *cq = &node->cq->fid;
	int fd;

	CHECK_EQ(fi_inject(node->ep, NULL, 0, node->peer + 1), -FI_EINVAL);
	for (int i = 0; i < ROUNDS; i++) {
		OK(fi_tinject(node->ep, NULL, 0, node->peer, 0));
		CHECK_EQ(fi_cq_read(node->cq, NULL, 0), -FI_EAGAIN);
	}
	fi_cntr_read(node->counters[SENDS]);
	OK(fi_control(cq, FI_GETWAIT, &fd));
	fi_trywait(node->fabric, &cq, 1);
	OK(fi_cq_signal(node->cq));
	passing->peer = node_insert(passing, &node->name);
	OK(fi_tinject(passing->ep, NULL, 0, passing->peer, 0));
	OK(fi_av_remove(passing->av, &passing->peer, 1, 0));
	node_close(passing);
}

TEST(calls_that_do_not_wait_are_no_cancellation_points)
{
	set("FI_LOG_LEVEL", "warn");
	struct node *b = OPEN();

	/* From three endpoints on, a round asks epoll. */
	for (int endpoints = 1; endpoints <= 3; endpoints += 2) {
		struct node *a = OPEN(.wait_obj = FI_WAIT_FD, .counters = true);

		for (int i = 1; i < endpoints; i++)
			OPEN(.sibling = a);
		introduce(a, b);
		OPEN(.wait_obj = FI_WAIT_FD, .counters = true);
		CHECK(survives_cancel(make_calls_that_do_not_wait, a, true));
		exchange(a, b);
	}
}
