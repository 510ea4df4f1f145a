/* The poller, the thread and waiting, together. */
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"

/* Long enough for the thread to have stopped ticking. */
#define IDLE_US 50000

#define MANY 40

TestSuite(progress, .fini = fixture_close, .timeout = 60);

static void open_without_thread(void)
{
	setenv("FI_TERN_PROGRESS_THREAD", "off", 1);
	fixture_open();
}

/* A send and a receive between two endpoints. Only the receive gives a completion. */
static void post_pair(struct node *from, struct node *to)
{
	cr_assert_ok(fi_recv(to->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, from));
	cr_assert_ok(fi_inject(from->ep, "", 0, to->addr));
}

static void sleep_on_fd_until_entry(struct fid_cq *cq)
{
	struct pollfd wait = { .events = POLLIN };
	struct fi_cq_tagged_entry entry;
	struct fid *fid = &cq->fid;

	cr_assert_ok(fi_control(fid, FI_GETWAIT, &wait.fd));
	do
		if (!fi_trywait(fix.fabric, &fid, 1))
			cr_assert_ret(poll(&wait, 1, PATIENCE_MS), 1);
	while (fi_cq_read(cq, &entry, 1) == -FI_EAGAIN);
}

/* The number of endpoints grows and shrinks past the point where they become event-driven. */
static void pass_among_many_endpoints(void)
{
	struct node nodes[MANY] = { node_open() };

	for (int i = 1; i < MANY; i++) {
		nodes[i] = node_open();
		post_pair(&nodes[i - 1], &nodes[i]);
		sleep_on_fd_until_entry(nodes[i].cq);
	}
	for (int i = MANY - 1; i > 0; i--) {
		post_pair(&nodes[0], &nodes[i]);
		cr_assert_eq(next_entry(nodes[i].cq).op_context, &nodes[0]);
		node_close(&nodes[i]);
	}
	node_close(&nodes[0]);
}

Test(progress, timers_wake_sleepers_without_the_thread)
{
	setenv("FI_TERN_FAULTS", "drop=20%,seed=1", 1);
	open_without_thread();
	pass_among_many_endpoints();
}

Test(progress, each_of_many_wait_descriptors_wakes)
{
	fixture_open();
	pass_among_many_endpoints();
}

Test(progress, the_thread_delivers_posts_that_find_it_asleep)
{
	struct node a;

	fixture_open();
	a = node_open();
	for (uint64_t round = 1; round <= 3; round++) {
		usleep(IDLE_US);
		for (int i = 0; i < 3; i++)
			cr_assert_ok(fi_inject(a.ep, "", 0, a.addr));
		/* Reading statistics makes no progress. */
		while (stats_of(&a).unexpected_msgs < 3 * round)
			usleep(1000);
	}
	node_close(&a);
}

static void *read_one(void *cq)
{
	struct fi_cq_tagged_entry entry;

	return fi_cq_sread(cq, &entry, 1, NULL, -1) == 1 ? entry.op_context : NULL;
}

Test(progress, a_blocked_reader_sends_what_another_thread_posts)
{
	struct node a, b;

	setenv("FI_TERN_FAULTS", "drop=30%,seed=2", 1);
	open_without_thread();
	a = node_open();
	b = node_open();
	for (int i = 0; i < 20; i++) {
		pthread_t reader;
		void *context;

		cr_assert_ok(pthread_create(&reader, NULL, read_one, b.cq));
		usleep(2000);
		post_pair(&a, &b);
		pthread_join(reader, &context);
		cr_assert_eq(context, &a);
	}
	node_close(&a);
	node_close(&b);
}

Test(progress, closing_delivers_to_an_endpoint_of_the_same_domain)
{
	struct node a, b;

	open_without_thread();
	a = node_open();
	b = node_open();
	post_pair(&a, &b);
	node_close(&a);
	cr_assert_eq(next_entry(b.cq).op_context, &a);
	node_close(&b);
}

Test(progress, a_forked_childs_closes_leave_the_parent_alone)
{
	struct node a, b;
	int status;
	pid_t child;

	fixture_open();
	a = node_open();
	b = node_open();
	post_pair(&a, &b);
	next_entry(b.cq);
	child = fork();
	if (!child)
		_exit(fi_close(&a.ep->fid) || fi_close(&b.ep->fid) || fi_close(&fix.domain->fid));
	cr_assert_ret(waitpid(child, &status, 0), child);
	cr_assert_eq(status, 0);
	post_pair(&a, &b);
	next_entry(b.cq);
	cr_assert_eq(stats_of(&a).connects, 1);
	node_close(&a);
	node_close(&b);
}
