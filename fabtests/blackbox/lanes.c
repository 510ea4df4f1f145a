/* Endpoints of one domain that run at once. These tests also run under ThreadSanitizer. */
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/fi_trigger.h>
#include <stdio.h>

#include "harness/test.h"

#define WORKERS 3
#define ROUNDS 60
#define SUM_KEY 100

static int progress_threads(void)
{
	glob_t tasks;
	int count = 0;

	OK(glob("/proc/self/task/*/comm", 0, NULL, &tasks));
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *file = fopen(tasks.gl_pathv[i], "r");
		char name[32];

		if (!file)
			continue;
		count += fgets(name, sizeof(name), file) && strcmp(name, "tern-progress\n") == 0;
		OK(fclose(file));
	}
	globfree(&tasks);
	return count;
}

static struct fid_cntr *open_counter(const struct node *node)
{
	struct fid_cntr *cntr;

	OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC }, &cntr,
			NULL));
	return cntr;
}

TEST_WITH(UDP_LINK, each_endpoint_with_a_cq_of_its_own_gets_a_lane_up_to_the_limit)
{
	set("FI_TERN_LANES", "3");
	struct node *first = OPEN(), *last = NULL;

	OPEN(.sibling = first, .share_cq = true);
	WAIT_UNTIL(progress_threads() == 1);
	for (int i = 0; i < 5; i++)
		node_close(OPEN(.sibling = first));
	WAIT_UNTIL(progress_threads() == 2);
	for (int i = 0; i < 5; i++)
		last = OPEN(.sibling = first);
	introduce(first, last);
	exchange(first, last);
	WAIT_UNTIL(progress_threads() == 3);
}

/* Only the receiver's CQ is read, while the sender's lane has held posts and a grant to act on. */
static void receive_from_another_lane(bool sleeping)
{
	struct node *to = OPEN(.wait_obj = FI_WAIT_UNSPEC, .attention = NO_CALLS);
	struct node *from = OPEN(.sibling = to, .attention = NO_CALLS);
	struct fi_cq_tagged_entry entry;

	introduce(from, to);
	FOR_EACH_KIND_OF_SIZE(size) {
		struct message *receive = post_receive(to, size, size);

		CHECK_THAT(fi_cq_read(from->cq, NULL, 0), <=, 0);
		post_send(from, size, size);
		if (sleeping)
			CHECK_EQ(fi_cq_sread(to->cq, &entry, 1, NULL, patience_ms()), 1);
		else
			WAIT_UNTIL(fi_cq_read(to->cq, &entry, 1) == 1);
		CHECK(entry.op_context == &receive->op);
		CHECK_PATTERN(receive->buf, size, size);
	}
}

/* By helping or by the threads. The API's unit tests hold those back, to see helping alone. */
TEST(reading_one_cq_keeps_the_whole_domain_going)
{
	receive_from_another_lane(false);
	receive_from_another_lane(true);
	set("FI_TERN_PROGRESS_THREAD", "off");
	receive_from_another_lane(false);
	receive_from_another_lane(true);
}

static void *read_one(void *cq)
{
	struct fi_cq_entry entry;

	CHECK_EQ(fi_cq_sread(cq, &entry, 1, NULL, patience_ms()), 1);
	return entry.op_context;
}

TEST(a_cq_that_is_waited_for_before_it_is_bound_still_wakes)
{
	struct node *first = OPEN();
	struct pollfd wait = { .events = POLLIN };
	struct name name = { .len = sizeof(name.bytes) };
	struct fi_cq_entry entry;
	struct fid_cq *cq;
	struct fid_ep *ep;
	pthread_t reader;
	void *context;

	OK(fi_cq_open(first->domain, &(struct fi_cq_attr){ .wait_obj = FI_WAIT_FD }, &cq, NULL));
	OK(fi_control(&cq->fid, FI_GETWAIT, &wait.fd));
	OK(fi_trywait(first->fabric, &(struct fid *){ &cq->fid }, 1));
	OK(pthread_create(&reader, NULL, read_one, cq));
	settle();
	OK(fi_endpoint(first->domain, first->info, &ep, NULL));
	OK(fi_ep_bind(ep, &first->av->fid, 0));
	OK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(ep));
	OK(fi_getname(&ep->fid, name.bytes, &name.len));
	first->peer = node_insert(first, &name);
	for (int i = 0; i < 2; i++)
		OK(fi_recv(ep, NULL, 0, NULL, FI_ADDR_UNSPEC, &name));
	POST(fi_inject(first->ep, NULL, 0, first->peer));
	OK(pthread_join(reader, &context));
	CHECK(context == &name);

	WAIT_UNTIL(!fi_trywait(first->fabric, &(struct fid *){ &cq->fid }, 1));
	POST(fi_inject(first->ep, NULL, 0, first->peer));
	do
		if (!fi_trywait(first->fabric, &(struct fid *){ &cq->fid }, 1))
			CHECK_EQ(poll(&wait, 1, patience_ms()), 1);
	while (fi_cq_read(cq, &entry, 1) != 1);
	OK(fi_close(&ep->fid));
	OK(fi_close(&cq->fid));
}

/* A thread with two endpoints of its own, in the two domains that all workers share. */
struct worker {
	pthread_t thread;
	uint64_t index;
	struct node *from, *to;
	char *out, *in;
};

static atomic_int workers_left;

/* Odd workers sleep, and even ones poll. */
static void await_own(const struct worker *self, struct node *node)
{
	struct fi_cq_tagged_entry entry;
	ssize_t count;

	if (self->index % 2)
		count = fi_cq_sread(node->cq, &entry, 1, NULL, patience_ms());
	else
		WAIT_UNTIL((count = fi_cq_read(node->cq, &entry, 1)) != -FI_EAGAIN);
	CHECK_EQ(count, 1);
	CHECK(entry.op_context == self);
}

static void *work(void *argument)
{
	static const uint64_t one = 1;
	struct worker *self = argument;
	struct node *from = self->from;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		size_t len = round % 10 ? SMALL : LARGE;
		struct fid_mr *region;

		pattern_fill(self->out, len, round);
		POST(fi_recv(self->to->ep, self->in, len, NULL, FI_ADDR_UNSPEC, self));
		POST(fi_send(from->ep, self->out, len, NULL, from->peer, self));
		await_own(self, self->to);
		await_own(self, from);
		CHECK_PATTERN(self->in, len, round);

		pattern_fill(self->out, len, ~round);
		OK(fi_mr_reg(self->to->domain, self->in, len, FI_REMOTE_WRITE, 0, self->index, 0,
			     &region, NULL));
		POST(fi_write(from->ep, self->out, len, NULL, from->peer, 0, self->index, self));
		await_own(self, from);
		OK(fi_close(&region->fid));
		CHECK_PATTERN(self->in, len, ~round);

		POST(fi_atomic(from->ep, &one, 1, NULL, from->peer, 0, SUM_KEY, FI_UINT64, FI_SUM,
			       self));
		await_own(self, from);
	}
	workers_left--;
	return NULL;
}

/* meddle is called again and again, with a count, while the workers work; then check, or NULL. */
static void work_beside(void (*meddle)(struct worker *workers, unsigned int turn),
			void (*check)(struct worker *workers))
{
	struct worker workers[WORKERS] = { 0 };
	uint64_t *sum = zeroed(sizeof(*sum));

	for (uint64_t i = 0; i < WORKERS; i++) {
		struct node_options options = { .wait_obj = FI_WAIT_UNSPEC,
						.attention = NO_CALLS,
						.caps = FI_SOURCE | FI_RMA_EVENT };

		workers[i] =
			(struct worker){ .index = i, .out = zeroed(LARGE), .in = zeroed(LARGE) };
		options.sibling = i ? workers[0].from : NULL;
		workers[i].from = node_open(&options);
		options.sibling = i ? workers[0].to : NULL;
		workers[i].to = node_open(&options);
		introduce(workers[i].from, workers[i].to);
	}
	node_expose(workers[0].to, sum, sizeof(*sum), REMOTE_ACCESS, SUM_KEY);
	workers_left = WORKERS;
	for (int i = 0; i < WORKERS; i++)
		OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (unsigned int turn = 0; workers_left || turn < WORKERS; turn++) {
		meddle(workers, turn);
		sleep_ms(1);
	}
	for (int i = 0; i < WORKERS; i++)
		OK(pthread_join(workers[i].thread, NULL));
	if (check)
		check(workers);
	node_withdraw(workers[0].to);
	CHECK_EQ(*sum, WORKERS * ROUNDS);
	for (int i = WORKERS; i--;) {
		node_close(workers[i].from);
		node_close(workers[i].to);
	}
}

static void open_insert_and_close(struct worker *workers, unsigned int turn)
{
	struct node *node = turn % 2 ? workers->from : workers->to;
	struct name name = { .len = sizeof(name.bytes) };
	fi_addr_t addrs[20];
	struct fid_cq *cq;
	struct fid_ep *ep;

	OK(fi_cq_open(node->domain, &(struct fi_cq_attr){ 0 }, &cq, NULL));
	OK(fi_endpoint(node->domain, node->info, &ep, NULL));
	OK(fi_ep_bind(ep, &node->av->fid, 0));
	OK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(ep));
	OK(fi_getname(&ep->fid, name.bytes, &name.len));
	for (size_t i = 0; i < COUNT_OF(addrs); i++)
		addrs[i] = node_insert(node, &name);
	POST(fi_tinject(ep, NULL, 0, node->peer, 0));
	OK(fi_av_remove(node->av, addrs, COUNT_OF(addrs), 0));
	OK(fi_close(&ep->fid));
	OK(fi_close(&cq->fid));
	node_stats(node);
}

TEST(threads_work_apart_while_another_opens_inserts_removes_and_closes)
{
	work_beside(open_insert_and_close, NULL);
}

static struct fid_cntr *shared_counter;

static void bind_one_counter_to_all(struct worker *workers, unsigned int turn)
{
	if (!turn)
		shared_counter = workers->to->counters[REMOTE_WRITES] = open_counter(workers->to);
	if (turn < WORKERS)
		OK(fi_ep_bind(workers[WORKERS - 1 - turn].to->ep, &shared_counter->fid,
			      FI_REMOTE_WRITE));
	CHECK_THAT(fi_cntr_read(shared_counter), <=, 2 * WORKERS * ROUNDS);
}

static void check_that_each_is_counted(struct worker *workers)
{
	for (struct worker *each = workers; each < workers + WORKERS; each++) {
		uint64_t before = fi_cntr_read(shared_counter);

		POST(fi_atomic(each->from->ep, &(uint64_t){ 0 }, 1, NULL, each->from->peer, 0,
			       SUM_KEY, FI_UINT64, FI_SUM, each));
		await_own(each, each->from);
		CHECK_EQ(fi_cntr_read(shared_counter), before + 1);
	}
}

TEST(a_counter_joins_endpoints_while_threads_poll_and_sleep_on_them)
{
	work_beside(bind_one_counter_to_all, check_that_each_is_counted);
}

TEST(a_regions_counter_counts_writes_through_every_endpoint)
{
	struct node *first = OPEN(.caps = FI_RMA_EVENT), *writer = OPEN();
	struct node *targets[] = { first, OPEN(.sibling = first), NULL };
	struct fid_cntr *cntr = first->counters[REMOTE_WRITES] = open_counter(first);

	OK(fi_mr_bind(node_expose(first, zeroed(SMALL), SMALL, FI_REMOTE_WRITE, SUM_KEY),
		      &cntr->fid, FI_REMOTE_WRITE));
	targets[2] = OPEN(.sibling = first);
	for (size_t i = 0; i < COUNT_OF(targets); i++) {
		introduce(writer, targets[i]);
		for (int round = 0; round < ROUNDS; round++)
			POST(fi_inject_write(writer->ep, "", 1, writer->peer, 0, SUM_KEY));
	}
	OK(fi_cntr_wait(cntr, COUNT_OF(targets) * ROUNDS, patience_ms()));
	CHECK_EQ(fi_cntr_read(cntr), COUNT_OF(targets) * ROUNDS);
}

TEST(a_counter_of_one_endpoint_triggers_a_send_of_another)
{
	struct node *sender = OPEN(.caps = FI_TRIGGER), *peer = OPEN();
	struct node *watched = OPEN(.sibling = sender, .counters = true);
	struct fi_triggered_context *context = zeroed(sizeof(struct op));
	struct fi_msg_tagged msg = { .context = context };
	struct message *receive = post_receive(peer, 0, 0);

	introduce(sender, peer);
	introduce(watched, peer);
	msg.addr = sender->peer;
	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold =
		(struct fi_trigger_threshold){ watched->counters[RECEIVES], 1 };
	OK(fi_tsendmsg(sender->ep, &msg, FI_TRIGGER));
	settle();
	CHECK(!receive->op.done);
	transfer(peer, watched, SMALL);
	AWAIT_MESSAGE(receive);
	AWAIT((struct op *)context);
}
