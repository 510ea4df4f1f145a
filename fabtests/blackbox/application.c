/* What else the process does: children, signals, and running out of memory. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness/test.h"

#define ROUNDS 300

static void list_descriptors_after_exec(const char *path)
{
	shell("exec ls /proc/self/fd >%s", path);
}

/* A core provider's descriptors are its own affair. */
TEST_WITH(UDP_LINK, a_program_that_we_run_inherits_no_descriptor)
{
	const char *before = temporary_file(""), *after = temporary_file("");

	list_descriptors_after_exec(before);
	PAIR(a, b, .wait_obj = FI_WAIT_FD, .counters = true);

	exchange(a, b);
	list_descriptors_after_exec(after);
	shell("diff %s %s", before, after);
	exchange(a, b);
}

/* Its exit runs libfabric's destructor, on a copy of our state and with our sockets. */
TEST(a_forked_child_that_exits_disturbs_nothing)
{
	PAIR(a, b);
	struct message *pending = post_send(a, LARGE, 1);
	int status;
	pid_t pid;

	await_unexpected(b, 1);
	pid = fork();
	if (pid == 0)
		exit(0);
	WAIT_UNTIL(waitpid(pid, &status, WNOHANG) == pid);
	CHECK(WIFEXITED(status));
	AWAIT_MESSAGE(post_receive(b, LARGE, 1));
	AWAIT(&pending->op);
	exchange(a, b);
	CHECK(node_stats(a).connects == 1 && node_stats(b).connects == 1);
}

static void check_that_a_child_lets_go_of_the_port(void)
{
	PAIR(a, b);
	struct name name = a->name;
	int channel[2], status;
	char byte;
	pid_t pid;

	/* Enough for a second socket, dedicated to the one peer. */
	for (int i = 0; i < ROUNDS; i++)
		transfer(a, b, SMALL);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
	pid = fork();
	if (pid == 0) {
		close(channel[0]);
		_exit(fi_close(&a->ep->fid) || write(channel[1], "", 1) != 1 ||
		      read(channel[1], &byte, 1));
	}
	close(channel[1]);
	CHECK_EQ(read(channel[0], &byte, 1), 1);
	exchange(a, b);
	node_close(a);
	CHECK(same_name(&OPEN(.name = name)->name, &name));
	close(channel[0]);
	WAIT_UNTIL(waitpid(pid, &status, WNOHANG) == pid);
	OK(status);
}

TEST_WITH(OWN_NETWORK | SHORT | ANY_PATH,
	  a_forked_child_that_closes_an_endpoint_lets_go_of_its_port)
{
	check_that_a_child_lets_go_of_the_port();
	set("FI_TERN_FAULTS", "dup=1%%");
	check_that_a_child_lets_go_of_the_port();
}

static void *poll_for_ever(void *node)
{
	for (;;)
		fi_cq_read(((struct node *)node)->cq, NULL, 0);
	return NULL;
}

static ssize_t write_slowly(void *unused, const char *text, size_t len)
{
	sleep_ms(20);
	return (ssize_t)len;
}

ROLE(exits_while_polling)
{
	FILE *slow = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_slowly });
	pthread_t thread;

	/* exit flushes this after the destructors, so the thread runs on for a while after them. */
	CHECK(slow && fputc('.', slow) != EOF);
	exchange_with_peer(node, SMALL);
	process_meet(parent);
	OK(pthread_create(&thread, NULL, poll_for_ever, node));
	exit(0);
}

/* A core provider is torn down under the polling thread, which tern cannot prevent. */
TEST_WITH(UDP_LINK, exit_is_clean_while_another_thread_polls)
{
	struct node *node = OPEN();
	struct process *peer = START(exits_while_polling, node);

	exchange_with_peer(node, SMALL);
	process_meet(peer);
	process_join(peer);
}

static volatile sig_atomic_t interruptions;

static void count_interruption(int number)
{
	interruptions++;
}

static void catch_without_restart(int number)
{
	OK(sigaction(number, &(struct sigaction){ .sa_handler = count_interruption }, NULL));
}

TEST(the_progress_thread_takes_no_signal)
{
	sigset_t signals;
	PAIR(a, b);

	catch_without_restart(SIGUSR1);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	OK(pthread_sigmask(SIG_BLOCK, &signals, NULL));
	OK(kill(getpid(), SIGUSR1));
	exchange(a, b);
	settle();
	CHECK_EQ(interruptions, 0);
	OK(pthread_sigmask(SIG_UNBLOCK, &signals, NULL));
	CHECK_EQ(interruptions, 1);
}

ROLE(slow_sender)
{
	for (uint64_t tag = 0; tag < ROUNDS; tag++) {
		sleep_ms(tag % 4 == 0);
		AWAIT(&post_send(node, MEDIUM, tag)->op);
	}
}

TEST(a_storm_of_signals_loses_no_message_and_no_wake_up)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct itimerspec often = { { 0, 300000 }, { 0, 300000 } };
	struct node *node = OPEN(.wait_obj = FI_WAIT_UNSPEC, .attention = NO_CALLS);
	struct process *peer = START(slow_sender, node);
	timer_t timer;

	catch_without_restart(SIGUSR1);
	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	OK(timer_settime(timer, 0, &often, NULL));
	for (uint64_t tag = 0; tag < ROUNDS; tag++) {
		struct message *receive = post_receive(node, MEDIUM, tag);
		struct fi_cq_tagged_entry entry;
		ssize_t result;

		do
			result = fi_cq_sread(node->cq, &entry, 1, NULL, -1);
		while (result == -FI_EAGAIN || result == -FI_EINTR);
		CHECK(result == 1 && entry.tag == tag);
		CHECK_PATTERN(receive->buf, MEDIUM, tag);
	}
	node_close(node);
	OK(timer_delete(timer));
	CHECK_THAT(interruptions, >, 0);
	process_join(peer);
}

TEST(running_out_of_memory_is_a_retry_that_loses_nothing)
{
	struct rlimit usual, tight;
	uint64_t posted = 0;
	ssize_t result;

	if (sanitized())
		skip("a sanitizer cannot run under a memory limit");
	PAIR(a, b);

	exchange(a, b);
	OK(getrlimit(RLIMIT_DATA, &usual));
	tight = (struct rlimit){ status_bytes("VmData") + MIB, usual.rlim_max };
	OK(setrlimit(RLIMIT_DATA, &tight));
	while ((result = fi_inject(a->ep, &posted, sizeof(posted), a->peer)) == 0)
		posted++;
	settle();
	OK(setrlimit(RLIMIT_DATA, &usual));
	CHECK_EQ(result, -FI_EAGAIN);
	CHECK_THAT(posted, >, 0);

	for (uint64_t expected = 0, found; expected < posted; expected++) {
		struct op receive = { 0 };

		POST(fi_recv(b->ep, &found, sizeof(found), NULL, FI_ADDR_UNSPEC, &receive));
		AWAIT(&receive);
		CHECK_EQ(found, expected);
	}
}
