/* What tern writes to standard error by itself. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "harness/test.h"

#define NOTICE "(pid "

static void fail_sends_to_a_closed_peer(struct node *node, int count)
{
	struct node *gone = OPEN();

	introduce(node, gone);
	node_close(gone);
	for (int i = 0; i < count; i++)
		AWAIT_ERROR(&post_send(node, SMALL, 1)->op, FI_ETIMEDOUT);
}

TEST_WITH(UDP_LINK, failures_give_one_line_with_host_peer_cause_and_remedy)
{
	char host[256] = "", start[300];

	set("FI_TERN_PEER_TIMEOUT", "100");
	fail_sends_to_a_closed_peer(OPEN(), 2);
	fail_sends_to_a_closed_peer(OPEN(), 1);
	OK(gethostname(host, sizeof(host) - 1));
	snprintf(start, sizeof(start), "tern: %s (pid %d): on ", host, (int)getpid());
	CHECK_EQ(logged(NOTICE), 1);
	CHECK_EQ(logged(start), 1);
	CHECK_EQ(logged(", peer fi_sockaddr_in"), 1);
	CHECK_EQ(logged("FI_TERN_IFACE"), 1);
}

TEST(a_program_that_only_waits_on_a_counter_gets_it_too)
{
	struct node *node = OPEN(.counters = true, .attention = NO_CALLS, .job_key = "ours");
	struct op send = { 0 };

	introduce(node, OPEN(.job_key = "theirs"));
	OK(fi_send(node->ep, "x", 1, NULL, node->peer, &send));
	CHECK_EQ(fi_cntr_wait(node->counters[SENDS], 1, -1), -FI_EAVAIL);
	CHECK_EQ(logged("only one side has one. Give every host the same key"), 1);
}

TEST(a_pipe_that_nobody_reads_does_not_end_the_process)
{
	struct node *node = OPEN(.counters = true, .attention = NO_CALLS, .job_key = "ours");
	struct node *other = OPEN(.job_key = "theirs");
	int ends[2], saved = dup(STDERR_FILENO);
	struct op send = { 0 };
	uint64_t errors;

	introduce(node, other);
	OK(fi_send(node->ep, "x", 1, NULL, node->peer, &send));
	/* The log, which is not guarded, has had its say by then. */
	WAIT_UNTIL(node_stats(node).deaths);
	node_close(other);
	signal(SIGPIPE, SIG_DFL);
	OK(pipe(ends));
	close(ends[0]);
	dup2(ends[1], STDERR_FILENO);
	errors = fi_cntr_readerr(node->counters[SENDS]);
	dup2(saved, STDERR_FILENO);
	CHECK(errors == 1 && ferror(stderr));
}

TEST_WITH(UDP_LINK, a_setting_silences_them)
{
	set("FI_TERN_QUIET", "on");
	set("FI_TERN_IFCAE", "lo");
	set("FI_TERN_PEER_TIMEOUT", "100");
	fail_sends_to_a_closed_peer(OPEN(), 1);
	CHECK_EQ(logged(NOTICE), 0);
}

TEST(a_program_that_works_gets_none)
{
	PAIR(a, b);

	exchange(a, b);
	node_close(a);
	node_close(b);
	CHECK_EQ(logged(NOTICE), 0);
}

TEST(a_misspelt_setting_is_named_once_and_ignored)
{
	set("FI_TERN_IFCAE", "lo");
	set("fi_tern_linger", "1");
	set("FI_TERN_COLOUR\n", "on");
	PAIR(a, b);

	exchange(a, b);
	CHECK_EQ(logged(NOTICE), 3);
	CHECK_EQ(logged("FI_TERN_IFCAE is no setting, and is ignored. Did you mean FI_TERN_IFACE?"),
		 1);
	CHECK_EQ(logged("fi_tern_linger is no setting, and is ignored. Did you mean "
			"FI_TERN_LINGER?"),
		 1);
	CHECK_EQ(logged("FI_TERN_COLOUR? is no setting, and is ignored. `fi_info"), 1);
}

static void check_nothing_is_offered(void)
{
	struct fi_info *info;

	for (int i = 0; i < 2; i++)
		CHECK_EQ(node_getinfo(&(struct node_options){ 0 }, &info), -FI_ENODATA);
}

TEST(a_setting_that_hides_tern_is_named_once)
{
	set("FI_TERN_IFACE", "absent*");
	check_nothing_is_offered();
	CHECK_EQ(logged("FI_TERN_IFACE=\"absent*\" selects no interface"), 1);
	set("FI_TERN_LINGER", "soon");
	check_nothing_is_offered();
	CHECK_EQ(logged("FI_TERN_LINGER=\"soon\" is not valid, so tern offers nothing"), 1);
}
