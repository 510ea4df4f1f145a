/* What a process offers to tern-stat, and its periodic statistics. */
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "harness/test.h"

#define TEXT_MAX (4 * MIB)

/* With this many, an answer is longer than the socket's buffer. */
#define MANY_PEERS 1500

struct listener {
	struct sockaddr_un name;
	socklen_t len; /* 0 if there is none */
};

static struct listener listener_of(pid_t pid)
{
	struct listener listener = { .name.sun_family = AF_UNIX };
	FILE *table = fopen("/proc/net/unix", "re");
	char line[512], prefix[64];

	CHECK(table);
	snprintf(prefix, sizeof(prefix), "@tern-stat/%u/%d/", geteuid(), pid);
	while (!listener.len && fgets(line, sizeof(line), table)) {
		const char *name = strstr(line, prefix);
		size_t len = name ? strcspn(name, "\n") : 0;

		if (name) {
			memcpy(listener.name.sun_path + 1, name + 1, len - 1);
			listener.len = offsetof(struct sockaddr_un, sun_path) + len;
		}
	}
	fclose(table);
	return listener;
}

static int connect_to(struct listener listener)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	OK(connect(fd, (struct sockaddr *)&listener.name, listener.len));
	return fd;
}

/* Reads to the end, and closes. */
static const char *read_all(int fd)
{
	char *text = zeroed(TEXT_MAX);
	size_t len = 0;

	for (ssize_t got = 1; got > 0; len += got) {
		CHECK_EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, patience_ms()), 1);
		got = read(fd, text + len, TEXT_MAX - 1 - len);
		CHECK_THAT(got, >=, 0);
	}
	close(fd);
	return text;
}

static const char *answer(void)
{
	return read_all(connect_to(listener_of(getpid())));
}

static int count(const char *text, const char *part)
{
	int found = 0;

	while ((text = strstr(text, part))) {
		found++;
		text++;
	}
	return found;
}

TEST_WITH(SHORT, a_viewer_gets_a_line_for_each_open_endpoint)
{
	set("PMI_RANK", "12");
	PAIR(a, b);
	const char *text;

	exchange(a, b);
	text = answer();
	CHECK_EQ(count(text, "}\n"), 2);
	CHECK_EQ(count(text, "\"rank\":12,"), 2);
	CHECK(strstr(text, node_stats(a).address) && strstr(text, "}\n\n"));
	node_close(a);
	CHECK_EQ(count(answer(), "}\n"), 1);
	node_close(b);
	CHECK_EQ(listener_of(getpid()).len, 0);
}

TEST(it_can_be_turned_off_and_is_off_without_the_progress_thread)
{
	set("FI_TERN_MONITOR", "off");
	OPEN();
	set("FI_TERN_MONITOR", " ");
	set("FI_TERN_PROGRESS_THREAD", "off");
	OPEN();
	CHECK_EQ(listener_of(getpid()).len, 0);
	set("FI_TERN_MONITOR", "on");
	OPEN();
	CHECK_EQ(count(answer(), "}\n"), 1);
}

TEST(another_user_gets_nothing)
{
	const uid_t stranger = 4242;
	struct listener listener;
	int fd;

	OPEN();
	listener = listener_of(getpid());
	/* Unlike seteuid, the bare call changes this thread alone. */
	if (syscall(SYS_setresuid, -1, stranger, -1))
		skip("may not act as another user");
	fd = connect_to(listener);
	OK(syscall(SYS_setresuid, -1, 0, -1));
	OK(strcmp(read_all(fd), ""));
	CHECK_EQ(count(answer(), "}\n"), 1);
}

/* Peers whose ports are closed, to which a send waits. */
static void add_many_peers(struct node *node)
{
	struct name name = node->name;

	for (int i = 0; i < MANY_PEERS; i++) {
		((struct sockaddr_in *)name.bytes)->sin_port = htons(1000 + i);
		OK(fi_inject(node->ep, "", 0, node_insert(node, &name)));
	}
}

TEST_WITH(OWN_NETWORK, viewers_that_never_read_or_hang_up_harm_nobody)
{
	int stuck[5];

	set("FI_TERN_LINGER", "0");
	add_many_peers(OPEN());
	PAIR(a, b);

	for (size_t i = 0; i < COUNT_OF(stuck); i++) {
		stuck[i] = connect_to(listener_of(getpid()));
	}
	close(connect_to(listener_of(getpid())));
	exchange(a, b);
	CHECK_THAT(count(answer(), "\"rtt_ns\""), >, MANY_PEERS);
	/* The oldest has made way, and closing waits for none of the others. */
	CHECK(!strstr(read_all(stuck[0]), "\n\n"));
	while (open_nodes)
		node_close(open_nodes);
	CHECK(!strstr(read_all(stuck[4]), "\n\n"));
}

ROLE(forks_and_serves)
{
	if (fork() == 0) {
		process_meet(parent);
		/* Until the test has ended. */
		poll(&(struct pollfd){ parent->channel, POLLIN, 0 }, 1, patience_ms());
		_exit(0);
	}
	serve_forever();
}

TEST(a_killed_process_leaves_no_socket_even_with_a_child)
{
	struct process *peer = START(forks_and_serves, OPEN());
	pid_t pid = peer->pid;

	process_meet(peer);
	CHECK_EQ(count(read_all(connect_to(listener_of(pid))), "}\n"), 1);
	process_kill(peer);
	CHECK_EQ(listener_of(pid).len, 0);
}

ROLE(serves)
{
	serve_forever();
}

static const char *file_text(const char *path)
{
	static char text[1 << 16];
	FILE *file = fopen(path, "re");

	text[file ? fread(text, 1, sizeof(text) - 1, file) : 0] = '\0';
	if (file)
		fclose(file);
	return text;
}

TEST(a_killed_process_leaves_periodic_records_under_its_hosts_name)
{
	char folder[] = "/tmp/tern-stats-XXXXXX", host[HOST_NAME_MAX + 1], path[256];
	struct node *node = OPEN();
	struct process *peer;

	CHECK(mkdtemp(folder));
	OK(gethostname(host, sizeof(host)));
	set("FI_TERN_STATS", "json:%s/%%h.%%p", folder);
	set("FI_TERN_STATS_INTERVAL", "0.1s");
	set("FI_TERN_MONITOR", "off");
	peer = START(serves, node);
	snprintf(path, sizeof(path), "%s/%s.%d", folder, host, peer->pid);
	WAIT_UNTIL(count(file_text(path), "\"final\":0") >= 2);
	process_kill(peer);
	CHECK(strstr(file_text(path), host) && !strstr(file_text(path), "\"final\":1"));
	OK(unlink(path));
	OK(rmdir(folder));
}

TEST(a_hosts_name_stays_text)
{
	char folder[] = "/tmp/tern-stats-XXXXXX", path[256];
	const char host[] = "../a\"b\n";

	if (unshare(CLONE_NEWUTS) || sethostname(host, strlen(host)))
		skip("may not name the host");
	CHECK(mkdtemp(folder));
	set("FI_TERN_STATS", "json:%s/%%h", folder);
	node_close(OPEN());
	snprintf(path, sizeof(path), "%s/.._a\"b\n", folder);
	CHECK(strstr(file_text(path), "\"host\":\"../a\\u0022b\\u000a\""));
	OK(unlink(path));
	OK(rmdir(folder));
}

ROLE(exits_while_its_file_blocks)
{
	sleep_ms(300);
	exchange_with_peer(node, SMALL);
	process_meet(parent);
	exit(0);
}

TEST_WITH(UDP_LINK, a_file_that_blocks_holds_up_neither_traffic_nor_exit)
{
	char folder[] = "/tmp/tern-stats-XXXXXX", path[64];
	struct node *node = OPEN();
	struct process *peer;

	CHECK(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/fifo", folder);
	OK(mkfifo(path, 0600));
	set("FI_TERN_STATS", "json:%s", path);
	set("FI_TERN_STATS_INTERVAL", "100");
	peer = START(exits_while_its_file_blocks, node);
	exchange_with_peer(node, SMALL);
	process_meet(peer);
	process_join(peer);
	OK(unlink(path));
	OK(rmdir(folder));
}
