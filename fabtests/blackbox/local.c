/* Shared memory: when it is used, and peers that stop, die or scribble on it. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/test.h"

#define NOBODY 65534
#define KEY 1
#define CROWD 6
#define MIX 14

static void use_shared_memory(void)
{
	set("FI_TERN_SHM", "on");
	OK(unsetenv("FI_TERN_FAULTS"));
}

static void check_way(struct node *a, struct node *b, bool local)
{
	exchange(a, b);
	CHECK_EQ(node_peer_stats(a).local, local);
	CHECK_EQ(node_peer_stats(b).local, local);
	CHECK_EQ(node_stats(a).local_tx_bytes > LARGE, local);
	CHECK_EQ(node_stats(a).local_rx_bytes > LARGE, local);
}

static void need_single_copy(void)
{
	char from = 0, to;

	if (process_vm_readv(getpid(), &(struct iovec){ &to, 1 }, 1, &(struct iovec){ &from, 1 }, 1,
			     0) != 1)
		skip("process_vm_readv is forbidden");
}

/* In every thread, and in later children. */
static void forbid_system_call(int number, int error)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { COUNT_OF(steps), steps };

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program))
		skip("the kernel has no seccomp filters");
}

struct mapping {
	uint8_t *start, *end;
};

/* This process's writable mappings of tern's shared memory. */
static size_t find_mappings(struct mapping *found, size_t most)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char line[512];

	CHECK(maps);
	while (count < most && fgets(line, sizeof(line), maps))
		if (strstr(line, " rw-s ") && strstr(line, "/memfd:tern ") &&
		    sscanf(line, "%p-%p", (void **)&found[count].start,
			   (void **)&found[count].end) == 2)
			count++;
	fclose(maps);
	return count;
}

static size_t count_mappings(void)
{
	struct mapping found[64];

	return find_mappings(found, COUNT_OF(found));
}

static void check_names_peer(struct node *node, const struct op *op, const struct name *peer)
{
	char address[FI_TERN_ADDRESS_MAX];
	size_t len = sizeof(address);

	CHECK(op->entry.err);
	CHECK(strstr(op->error_text, fi_av_straddr(node->av, peer->bytes, address, &len)));
}

ROLE(exchanges)
{
	process_meet(parent);
	FOR_EACH_KIND_OF_SIZE(size)
		exchange_with_peer(node, size);
	process_meet(parent);
}

/* True if it went through shared memory. */
static bool exchange_with_process(struct node *node, struct process *peer)
{
	bool local;

	process_meet(peer);
	FOR_EACH_KIND_OF_SIZE(size)
		exchange_with_peer(node, size);
	local = node_peer_stats(node).local;
	process_meet(peer);
	process_join(peer);
	return local;
}

TEST(two_processes_share_memory_by_default_and_the_statistics_say_so)
{
	use_shared_memory();
	OK(unsetenv("FI_TERN_SHM"));
	struct node *node = OPEN();
	struct fi_tern_ep_stats stats;

	CHECK_EQ(node_stats(node).shared_bytes, 0);
	CHECK(exchange_with_process(node, START(exchanges, node)));
	WAIT_UNTIL(!node_stats(node).local_peers);
	stats = node_stats(node);
	CHECK(stats.local_tx_bytes > LARGE && stats.local_rx_bytes > LARGE);
	CHECK_THAT(stats.tx_bytes - stats.local_tx_bytes, <, LARGE / 2);
	CHECK(stats.shared_bytes > 0 && stats.shared_bytes < MIB);
	node_close(node);
	CHECK_EQ(count_mappings(), 0);
}

TEST_WITH(OWN_NETWORK | ANY_PATH, wildcard_receives_match_a_local_and_a_remote_peer)
{
	use_shared_memory();
	add_far_host(1500, 1500);
	PAIR(hub, near, .caps = FI_SOURCE);
	go_far();
	struct node *far = OPEN();

	come_back();
	introduce(hub, far);
	FOR_EACH_KIND_OF_SIZE(size) {
		struct message *first = post_receive(hub, size, 1);
		struct message *second = post_receive(hub, size, 1);

		post_send(near, size, 1);
		post_send(far, size, 1);
		AWAIT_MESSAGE(first);
		AWAIT_MESSAGE(second);
		CHECK(first->op.source != second->op.source);
	}
	CHECK(node_peer_stats(near).local && !node_peer_stats(far).local);
	CHECK(node_stats(hub).peers == 2 && node_stats(hub).local_peers == 1);
}

TEST(a_run_of_posts_to_a_remote_peer_serves_a_local_one_too)
{
	struct op writes[8] = { 0 };
	void *buf = zeroed(MIB);

	use_shared_memory();
	set("FI_TERN_PROGRESS_THREAD", "off");
	PAIR(hub, near);
	set("FI_TERN_SHM", "off");
	struct node *far = OPEN();
	struct message *send;

	transfer(near, hub, SMALL);
	introduce(hub, far);
	node_expose(far, zeroed(MIB), MIB, REMOTE_ACCESS, KEY);
	transfer(hub, far, SMALL);
	hub->options.attention = NO_CALLS;
	send = post_send(near, SMALL, 1);
	for (size_t i = 0; i < COUNT_OF(writes); i++)
		POST(fi_write(hub->ep, buf, MIB, NULL, hub->peer, 0, KEY, &writes[i]));
	AWAIT(&send->op);
	hub->options.attention = DISPATCH;
	AWAIT_ALL(writes, COUNT_OF(writes));
}

static void check_network_if_one_side_has(const char *setting, const char *value)
{
	use_shared_memory();
	struct node *a = OPEN(), *b;

	set(setting, "%s", value);
	b = OPEN();
	introduce(a, b);
	check_way(a, b, false);
	CHECK_EQ(count_mappings(), 0);
}

TEST(the_network_is_used_if_either_side_says_so)
{
	check_network_if_one_side_has("FI_TERN_SHM", "off");
	check_network_if_one_side_has("FI_TERN_FAULTS", "dup=1%");
}

TEST(another_user_is_reached_over_the_network)
{
	use_shared_memory();
	/* That user could not read our key file. */
	OK(unsetenv("FI_TERN_AUTH_KEY_FILE") || unsetenv("FI_TERN_ENCRYPT"));
	struct node *ours = OPEN(), *theirs;
	uid_t user = geteuid();

	if (user == NOBODY || seteuid(NOBODY))
		skip("may not become another user");
	theirs = OPEN();
	OK(seteuid(user));
	introduce(ours, theirs);
	check_way(ours, theirs, false);
}

TEST(another_pid_namespace_is_reached_over_the_network)
{
	use_shared_memory();
	struct node *node = OPEN();

	if (unshare(CLONE_NEWPID))
		skip("may not make a PID namespace");
	CHECK(!exchange_with_process(node, START(exchanges, node)));
	_exit(0); /* the namespace has ended, so LeakSanitizer could not start its task */
}

TEST(the_network_is_used_without_descriptors)
{
	use_shared_memory();
	PAIR(a, b);
	int lowest_free = dup(STDERR_FILENO);
	struct rlimit limit;

	OK(close(lowest_free));
	OK(getrlimit(RLIMIT_NOFILE, &limit));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free, limit.rlim_max }));
	check_way(a, b, false);
	OK(setrlimit(RLIMIT_NOFILE, &limit));
}

/* The other side has made its ring, and hands what it held back to the network. */
TEST(the_network_is_used_if_one_side_lacks_memory)
{
	use_shared_memory();
	struct node *node = OPEN();
	struct process *peer = START(exchanges, node);

	forbid_system_call(SYS_fallocate, ENOSPC);
	CHECK(!exchange_with_process(node, peer));
}

TEST(a_large_payload_is_copied_once_until_that_is_forbidden)
{
	use_shared_memory();
	need_single_copy();
	PAIR(a, b);
	uint64_t copied_once;

	check_way(a, b, true);
	copied_once = node_stats(b).single_copy_bytes;
	CHECK_THAT(copied_once, >, LARGE / 2);
	forbid_system_call(SYS_process_vm_readv, EPERM);
	check_way(a, b, true);
	CHECK_EQ(node_stats(b).single_copy_bytes, copied_once);

	PAIR(c, d);
	check_way(c, d, true);
	CHECK_EQ(node_stats(d).single_copy_bytes, 0);
}

TEST(a_setting_forbids_the_single_copy_both_ways)
{
	use_shared_memory();
	struct node *a = OPEN(), *b;

	set("FI_TERN_SINGLE_COPY", "off");
	b = OPEN();
	introduce(a, b);
	check_way(a, b, true);
	CHECK(!node_stats(a).single_copy_bytes && !node_stats(b).single_copy_bytes);
}

TEST(a_run_of_single_copies_fills_split_and_short_receives)
{
	enum {
		COUNT = 40,
		HALF = MEDIUM / 2
	};
	struct op receives[COUNT];
	char *in[COUNT];

	use_shared_memory();
	PAIR(a, b);

	/* Traffic earns the credit for so many at once. */
	for (int round = 0; round < 3; round++) {
		memset(receives, 0, sizeof(receives));
		for (uint64_t i = 0; i < COUNT; i++) {
			in[i] = zeroed(MEDIUM);
			struct iovec halves[] = { { in[i], HALF }, { in[i] + HALF, HALF } };

			POST(fi_trecvv(b->ep, halves, NULL, i % 3, FI_ADDR_UNSPEC, i, 0,
				       &receives[i]));
		}
		for (uint64_t i = 0; i < COUNT; i++)
			post_send(a, MEDIUM, i);
		for (uint64_t i = 0; i < COUNT; i++) {
			AWAIT_ERROR(&receives[i], i % 3 == 2 ? 0 : FI_ETRUNC);
			CHECK_PATTERN(in[i], i % 3 * HALF, i);
			CHECK_ZERO(in[i] + i % 3 * HALF, MEDIUM - i % 3 * HALF);
		}
	}
}

TEST(a_cancelled_sends_buffer_is_not_read_afterwards)
{
	use_shared_memory();
	need_single_copy();
	set("FI_TERN_PROGRESS_THREAD", "off");
	PAIR(a, b);
	struct message *receive = post_receive(b, MEDIUM, 1), *send;

	transfer(a, b, SMALL);
	b->options.attention = NO_CALLS;
	send = post_send(a, MEDIUM, 1);
	settle();
	OK(fi_cancel(&a->ep->fid, &send->op));
	AWAIT_ERROR(&send->op, FI_ECANCELED);
	memset(send->buf, 0xff, MEDIUM);
	b->options.attention = DISPATCH;
	AWAIT_ERROR(&receive->op, FI_ECANCELED);
	CHECK_ZERO(receive->buf, MEDIUM);
	exchange(a, b);
}

TEST(what_lies_in_the_ring_arrives_after_its_sender_has_given_up)
{
	enum {
		COUNT = 100
	};

	use_shared_memory();
	set("FI_TERN_PROGRESS_THREAD", "off");
	set("FI_TERN_LINGER", "1");
	PAIR(a, b);

	transfer(a, b, SMALL);
	b->options.attention = NO_CALLS;
	for (int i = 0; i < COUNT; i++)
		POST(fi_inject(a->ep, NULL, 0, a->peer));
	node_close(a);
	b->options.attention = DISPATCH;
	await_unexpected(b, COUNT);
}

TEST(a_send_while_the_connection_retires_takes_the_next_one)
{
	use_shared_memory();
	set("FI_TERN_PROGRESS_THREAD", "off");
	struct node *b = OPEN(), *a;
	struct message *send;

	set("FI_TERN_IDLE_TIMEOUT", "%d", short_timeout_ms());
	a = OPEN();
	introduce(a, b);
	transfer(a, b, SMALL);
	WAIT_UNTIL(!node_stats(a).active_peers && !node_stats(b).active_peers);
	b->options.attention = NO_CALLS;
	WAIT_UNTIL(node_stats(a).active_peers || !node_peer_stats(a).connected);
	send = post_send(a, LARGE, 1);
	b->options.attention = DISPATCH;
	AWAIT_MESSAGE(post_receive(b, LARGE, 1));
	AWAIT(&send->op);
	CHECK(node_stats(a).connects == 2 && !node_stats(a).deaths && node_peer_stats(a).local);
}

ROLE(is_written_to)
{
	void *region = zeroed(MIB);

	node_expose(node, region, MIB, REMOTE_ACCESS, KEY);
	exchange_with_peer(node, SMALL);
	process_meet(parent);
	CHECK_PATTERN(region, MIB, getpid());
}

/* Each stopped peer keeps some of the sender's shared blocks, until there are none left. */
TEST(stopped_peers_hold_up_no_other_and_lose_nothing)
{
	struct process *peers[CROWD];
	struct op writes[CROWD] = { 0 };

	use_shared_memory();
	set("FI_TERN_SINGLE_COPY", "off");
	struct node *node = OPEN(), *bystander = OPEN();

	for (int i = 0; i < CROWD; i++) {
		peers[i] = START(is_written_to, node);
		exchange_with_peer(node, SMALL);
		process_stop(peers[i]);
		POST(fi_write(node->ep, patterned(MIB, peers[i]->pid), MIB, NULL, node->peer, 0,
			      KEY, &writes[i]));
	}
	introduce(node, bystander);
	exchange(node, bystander);
	for (int i = 0; i < CROWD; i++) {
		process_continue(peers[i]);
		AWAIT(&writes[i]);
		process_meet(peers[i]);
		process_join(peers[i]);
	}
}

TEST(a_peer_that_resumes_after_its_timeout_gets_no_other_peers_bytes)
{
	struct op write = { 0 };
	void *region = zeroed(LARGE);

	use_shared_memory();
	use_short_timeout();
	set("FI_TERN_PROGRESS_THREAD", "off");
	set("FI_TERN_SINGLE_COPY", "off");
	PAIR(node, late);
	struct node *bystander = OPEN();

	node_expose(late, region, LARGE, REMOTE_ACCESS, KEY);
	transfer(node, late, SMALL);
	late->options.attention = NO_CALLS;
	POST(fi_write(node->ep, patterned(LARGE, 77), LARGE, NULL, node->peer, 0, KEY, &write));
	AWAIT_ERROR(&write, FI_ETIMEDOUT);
	introduce(node, bystander);
	exchange(node, bystander);
	late->options.attention = DISPATCH;
	WAIT_UNTIL(node_stats(late).local_rx_bytes > LARGE);
	CHECK_PATTERN(region, LARGE, 77);
}

/* Posts reads and writes of every size. */
static void post_mix(struct node *node, struct op ops[MIX])
{
	static void *buf;
	size_t len = 1;

	buf = buf ? buf : zeroed(MIB);
	memset(ops, 0, MIX * sizeof(*ops));
	for (int i = 0; i < MIX; i += 2, len *= 8) {
		POST(fi_write(node->ep, buf, len, NULL, node->peer, 0, KEY, &ops[i]));
		POST(fi_read(node->ep, buf, len, NULL, node->peer, 0, KEY, &ops[i + 1]));
	}
}

/* Returns one that has failed, if any has. */
static const struct op *await_mix(const struct op ops[MIX])
{
	const struct op *failed = NULL;

	for (int i = 0; i < MIX; i++) {
		WAIT_UNTIL(ops[i].done);
		failed = ops[i].entry.err ? &ops[i] : failed;
	}
	return failed;
}

ROLE(keeps_busy)
{
	struct op ops[MIX];

	node_expose(node, zeroed(MIB), MIB, REMOTE_ACCESS, KEY);
	exchange_with_peer(node, SMALL);
	for (;;) {
		post_mix(node, ops);
		await_mix(ops);
	}
}

TEST(peers_that_are_killed_at_any_moment_are_named_and_leave_nothing_behind)
{
	struct process *peers[CROWD];
	struct op ops[CROWD][MIX];
	struct message *lost[CROWD];

	use_shared_memory();
	use_short_timeout();
	PAIR(node, bystander);
	fi_addr_t bystander_address = node->peer;

	node_expose(node, zeroed(MIB), MIB, REMOTE_ACCESS, KEY);
	exchange(node, bystander);
	size_t mappings = count_mappings();

	for (int i = 0; i < CROWD; i++) {
		peers[i] = START(keeps_busy, node);
		exchange_with_peer(node, SMALL);
		run_for(i);
		post_mix(node, ops[i]);
		process_kill(peers[i]);
		lost[i] = post_send(node, SMALL, 2);
	}
	node->peer = bystander_address;
	exchange(node, bystander);
	for (int i = 0; i < CROWD; i++) {
		await_mix(ops[i]);
		WAIT_UNTIL(lost[i]->op.done);
		check_names_peer(node, &lost[i]->op, &peers[i]->name);
	}
	CHECK_EQ(node_stats(node).local_peers, 1);
	WAIT_UNTIL(count_mappings() == mappings);
	exchange(node, bystander);
}

/* Overwrites all that it can, again and again: rings, both doorbells, and its own blocks. */
static _Noreturn void scribble(struct node *node, struct process *parent, int value)
{
	struct mapping found[8];
	uint64_t seed = 0;

	node_expose(node, zeroed(MIB), MIB, REMOTE_ACCESS, KEY);
	exchange_with_peer(node, SMALL);
	process_meet(parent);
	for (;; sleep_ms(1)) {
		struct op entry;

		for (size_t i = find_mappings(found, COUNT_OF(found)); i--;) {
			if (value < 0)
				pattern_fill(found[i].start, found[i].end - found[i].start, seed++);
			else
				memset(found[i].start, value, found[i].end - found[i].start);
		}
		read_entry(node, &entry);
	}
}

ROLE(scribbles_noise)
{
	scribble(node, parent, -1);
}

ROLE(scribbles_zeroes)
{
	scribble(node, parent, 0);
}

ROLE(scribbles_ones)
{
	scribble(node, parent, 0xff);
}

static void outlast_scribbler(const char *role)
{
	const struct op *failed = NULL;
	struct op ops[MIX];

	use_shared_memory();
	use_short_timeout();
	PAIR(node, bystander);
	fi_addr_t bystander_address = node->peer;

	/* With no thread, nothing unmaps its rings while it writes on them. */
	set("FI_TERN_PROGRESS_THREAD", "off");
	struct process *peer = process_start(role, node, &(struct node_options){ 0 });
	fi_addr_t scribbler_address = node->peer;

	exchange_with_peer(node, SMALL);
	process_meet(peer);
	for (int64_t began_ms = now_ms(); !failed; failed = await_mix(ops)) {
		CHECK_THAT(now_ms() - began_ms, <, patience_ms());
		node->peer = scribbler_address;
		post_mix(node, ops);
		node->peer = bystander_address;
		exchange(node, bystander);
	}
	check_names_peer(node, failed, &peer->name);
	process_kill(peer);
	exchange(node, bystander);
	CHECK_EQ(node_stats(bystander).deaths, 0);
}

TEST(a_peer_that_scribbles_noise_is_named_and_harms_no_other)
{
	outlast_scribbler("scribbles_noise");
}

TEST(a_peer_that_scribbles_zeroes_is_named_and_harms_no_other)
{
	outlast_scribbler("scribbles_zeroes");
}

TEST(a_peer_that_scribbles_ones_is_named_and_harms_no_other)
{
	outlast_scribbler("scribbles_ones");
}
