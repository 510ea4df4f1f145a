/* Sleeping until there is something to read. A lost wake-up shows as a wait that times out. */
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#include "harness/test.h"

#define ROUNDS 400

enum way {
	SREAD,
	CQ_FD,
	COUNTER_WAIT,
	COUNTER_FD
};

static struct pollfd pollfd_of(struct fid *object)
{
	struct pollfd pollfd = { .events = POLLIN };

	OK(fi_control(object, FI_GETWAIT, &pollfd.fd));
	return pollfd;
}

static void sleep_on(struct node *node, struct fid *object)
{
	struct pollfd pollfd = pollfd_of(object);
	int result = fi_trywait(node->fabric, &object, 1);

	if (result != -FI_EAGAIN) {
		OK(result);
		CHECK_EQ(poll(&pollfd, 1, patience_ms()), 1);
	}
}

static void sleep_until_received(struct node *node, enum way way, uint64_t count)
{
	struct fid_cntr *counter = node->counters[RECEIVES];
	struct fi_cq_tagged_entry entry;

	if (way == SREAD) {
		CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, patience_ms()), 1);
		return;
	}
	if (way == COUNTER_WAIT)
		OK(fi_cntr_wait(counter, count, patience_ms()));
	while (way == COUNTER_FD && fi_cntr_read(counter) < count)
		sleep_on(node, &counter->fid);
	while (fi_cq_read(node->cq, &entry, 1) != 1) {
		CHECK_EQ(way, CQ_FD);
		sleep_on(node, &node->cq->fid);
	}
}

/* Pauses now and then, so that answers meet the waiter both falling asleep and fast asleep. */
ROLE(echo)
{
	for (uint64_t round = 0; round < ROUNDS; round++) {
		AWAIT(&post_receive(node, 0, round)->op);
		if (round % 8 == 0)
			sleep_ms(round % 3 + 1);
		POST(fi_tinject(node->ep, NULL, 0, node->peer, round));
	}
}

static void ping_pong(enum way way, const char *progress_thread)
{
	/* With loss, the sleeper must also wake to resend. */
	set("FI_TERN_FAULTS", "drop=3%%,seed=4");
	set("FI_TERN_PROGRESS_THREAD", "%s", progress_thread);
	struct node *node = OPEN(.wait_obj = FI_WAIT_FD, .counters = true, .attention = NO_CALLS);

	set("FI_TERN_PROGRESS_THREAD", "on");
	struct process *peer = START(echo, node);

	for (uint64_t round = 0; round < ROUNDS; round++) {
		post_receive(node, 0, round);
		POST(fi_tinject(node->ep, NULL, 0, node->peer, round));
		sleep_until_received(node, way, round + 1);
	}
	node->options.attention = PROGRESS_ONLY;
	process_join(peer);
}

TEST(sread_wakes_for_every_message)
{
	ping_pong(SREAD, "on");
}

TEST(sread_needs_no_progress_thread)
{
	ping_pong(SREAD, "off");
}

TEST(the_cq_fd_wakes_for_every_message)
{
	ping_pong(CQ_FD, "on");
}

TEST(the_cq_fd_needs_no_progress_thread)
{
	ping_pong(CQ_FD, "off");
}

TEST(a_counter_wait_wakes_for_every_message)
{
	ping_pong(COUNTER_WAIT, "on");
}

TEST(the_counter_fd_wakes_for_every_message)
{
	ping_pong(COUNTER_FD, "on");
}

TEST(trywait_refuses_while_an_entry_is_unread)
{
	struct node *a = OPEN(), *b = OPEN(.wait_obj = FI_WAIT_FD, .attention = PROGRESS_ONLY);
	struct fid *cq = &b->cq->fid;
	struct op entry;

	introduce(a, b);
	post_receive(b, SMALL, 1);
	AWAIT(&post_send(a, SMALL, 1)->op);
	CHECK_EQ(fi_trywait(b->fabric, &cq, 1), -FI_EAGAIN);
	CHECK(read_entry(b, &entry));
	WAIT_UNTIL(fi_trywait(b->fabric, &cq, 1) == 0);
}

TEST(sread_times_out)
{
	struct node *node = OPEN(.wait_obj = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	int64_t began_ms = now_ms();

	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, 0), -FI_EAGAIN);
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, 50), -FI_EAGAIN);
	CHECK_THAT(now_ms() - began_ms, >=, 49);
}

TEST(sread_wakes_for_a_timeout_of_the_peer)
{
	struct fi_cq_tagged_entry entry;

	use_short_timeout();
	PAIR(a, b, .wait_obj = FI_WAIT_UNSPEC);

	node_close(b);
	post_send(a, SMALL, 1);
	CHECK_EQ(fi_cq_sread(a->cq, &entry, 1, NULL, patience_ms()), -FI_EAVAIL);
}

static void *signal_later(void *cq)
{
	sleep_ms(20);
	OK(fi_cq_signal(cq));
	return NULL;
}

TEST(a_signal_ends_sread_even_if_it_came_first)
{
	struct node *node = OPEN(.wait_obj = FI_WAIT_UNSPEC);
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	OK(fi_cq_signal(node->cq));
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	OK(pthread_create(&thread, NULL, signal_later, node->cq));
	CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, -1), -FI_EAGAIN);
	OK(pthread_join(thread, NULL));
}

static int64_t cpu_us(const struct rusage *usage)
{
	return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
	       usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}

static bool sleeps_undisturbed(struct node *node, bool on_fd)
{
	const int period_ms = 300;
	struct pollfd pollfd = pollfd_of(&node->cq->fid);
	struct fid *cq = &node->cq->fid;
	struct fi_cq_tagged_entry entry;
	struct rusage before, after;

	OK(getrusage(RUSAGE_SELF, &before));
	if (!on_fd)
		CHECK_EQ(fi_cq_sread(node->cq, &entry, 1, NULL, period_ms), -FI_EAGAIN);
	else if (fi_trywait(node->fabric, &cq, 1) || poll(&pollfd, 1, period_ms))
		return false;
	OK(getrusage(RUSAGE_SELF, &after));
	return cpu_us(&after) - cpu_us(&before) < period_ms * 1000 / 100 &&
	       after.ru_nvcsw - before.ru_nvcsw < 10;
}

TEST(connected_and_idle_endpoints_use_no_cpu)
{
	PAIR(a, b, .wait_obj = FI_WAIT_FD);

	exchange(a, b);
	WAIT_UNTIL(sleeps_undisturbed(a, false));
	WAIT_UNTIL(sleeps_undisturbed(a, true));
}
