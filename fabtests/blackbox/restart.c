/* Peers that die, come back, or are not there yet. */
#include "harness/test.h"

#define KEY 1
#define BULK_TAG 1

/* Only the udp link hears that a port is closed. */
static void await_death(struct node *node, struct op *op, const struct name *peer)
{
	char address[FI_TERN_ADDRESS_MAX];
	size_t len = sizeof(address);

	WAIT_UNTIL(op->done);
	AWAIT_ERROR(op, op->entry.err == FI_ECONNREFUSED ? FI_ECONNREFUSED : FI_ETIMEDOUT);
	CHECK(strstr(op->error_text, fi_av_straddr(node->av, peer->bytes, address, &len)));
}

static void need_chosen_addresses(void)
{
	if (!link_is_ip())
		skip("a new endpoint of this link cannot take over an address");
}

ROLE(victim)
{
	node_expose(node, mirrored(ENDLESS, 0), ENDLESS, REMOTE_ACCESS, KEY);
	POST(fi_trecv(node->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, FI_ADDR_UNSPEC, BULK_TAG, 0,
		      zeroed(sizeof(struct op))));
	exchange_with_peer(node, SMALL);
	serve_forever();
}

static struct process *start_victim(struct node *node)
{
	struct process *peer = START(victim, node);

	exchange_with_peer(node, SMALL);
	return peer;
}

ROLE(partner)
{
	FOR_EACH_KIND_OF_SIZE(size)
		exchange_with_peer(node, size);
	process_meet(parent);
	CHECK_EQ(node_stats(node).unexpected_msgs, 0);
}

static void work_with_partner(struct node *node, struct process *peer)
{
	FOR_EACH_KIND_OF_SIZE(size)
		exchange_with_peer(node, size);
	process_meet(peer);
	process_join(peer);
}

TEST_WITH(SHORT, all_that_waits_on_a_killed_peer_fails_and_a_successor_works)
{
	void *buf = mirrored(ENDLESS, 0);
	struct op ops[3] = { 0 };

	use_short_timeout();
	struct node *node = OPEN();
	struct process *peer = start_victim(node);
	struct message *unmatched = post_send(node, LARGE, 2);

	POST(fi_tsend(node->ep, buf, ENDLESS, NULL, node->peer, BULK_TAG, &ops[0]));
	POST(fi_write(node->ep, buf, ENDLESS, NULL, node->peer, 0, KEY, &ops[1]));
	POST(fi_read(node->ep, buf, ENDLESS, NULL, node->peer, 0, KEY, &ops[2]));
	await_bulk(node);
	process_kill(peer);
	for (size_t i = 0; i < COUNT_OF(ops); i++)
		await_death(node, &ops[i], &peer->name);
	await_death(node, &unmatched->op, &peer->name);
	forbid(buf, ENDLESS);
	CHECK_EQ(node_stats(node).deaths, 1);
	work_with_partner(node, START(partner, node));
}

TEST(a_send_to_a_peer_that_died_idle_fails_and_disturbs_no_other)
{
	use_short_timeout();
	struct node *node = OPEN(), *bystander = OPEN();
	struct process *peer = start_victim(node);
	struct message *lost;

	process_kill(peer);
	lost = post_send(node, SMALL, 2);
	introduce(node, bystander);
	do {
		exchange(node, bystander);
		settle();
	} while (!lost->op.done);
	await_death(node, &lost->op, &peer->name);
	CHECK_EQ(node_stats(node).deaths, 1);
}

ROLE(dying_sender)
{
	POST(fi_tsend(node->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, node->peer, BULK_TAG,
		      zeroed(sizeof(struct op))));
	post_send(node, LARGE, 2);
	post_send(node, SMALL, 3);
	serve_forever();
}

TEST(a_killed_sender_fails_a_half_filled_receive_and_leaves_only_whole_messages)
{
	struct op half_filled = { 0 };

	use_short_timeout();
	struct node *node = OPEN(.caps = FI_DIRECTED_RECV);
	struct process *peer = START(dying_sender, node);
	struct message *untouched = post_receive_from(node, node->peer, SMALL, 4);

	await_unexpected(node, 3);
	POST(fi_trecv(node->ep, mirrored(ENDLESS, 0), ENDLESS, NULL, node->peer, BULK_TAG, 0,
		      &half_filled));
	await_bulk(node);
	process_kill(peer);
	await_death(node, &half_filled, &peer->name);
	await_unexpected(node, 1);
	AWAIT_MESSAGE(post_receive_from(node, node->peer, SMALL, 3));
	CHECK(!untouched->op.done);
}

TEST_WITH(UDP_LINK, a_closed_port_fails_a_send_without_any_timeout)
{
	set("FI_TERN_PEER_TIMEOUT", "0");
	set("FI_TERN_ENCRYPT", "off");
	struct node *node = OPEN();
	struct message *lost;

	process_kill(start_victim(node));
	lost = post_send(node, SMALL, 2);
	AWAIT_ERROR(&lost->op, FI_ECONNREFUSED);
	CHECK(strcasestr(lost->op.error_text, "port") && logged(lost->op.error_text));
}

TEST_WITH(UDP_LINK | NETWORK_PATH, with_encryption_it_takes_a_successor_or_the_timeout)
{
	set("FI_TERN_AUTH_KEY_FILE", "%s", temporary_file("the job's key"));
	set("FI_TERN_ENCRYPT", "on");
	set("FI_TERN_PEER_TIMEOUT", "0");
	struct node *patient = OPEN(), *hasty;
	struct process *peer = start_victim(patient);
	struct message *lost;

	process_kill(peer);
	lost = post_send(patient, SMALL, 2);
	use_short_timeout();
	hasty = OPEN();
	process_kill(start_victim(hasty));
	AWAIT_ERROR(&post_send(hasty, SMALL, 2)->op, FI_ECONNREFUSED);
	CHECK(!lost->op.done);
	OPEN(.name = peer->name);
	AWAIT_ERROR(&lost->op, FI_ECONNRESET);
}

TEST(a_silent_peer_times_out_and_the_error_says_so)
{
	use_short_timeout();
	struct node *node = OPEN();
	struct process *peer = start_victim(node);
	struct message *lost;
	int64_t began_ms;

	process_stop(peer);
	began_ms = now_ms();
	lost = post_send(node, SMALL, 2);
	AWAIT_ERROR(&lost->op, FI_ETIMEDOUT);
	CHECK_THAT(now_ms() - began_ms, >=, short_timeout_ms() - 1);
	await_death(node, &lost->op, &peer->name);
	CHECK(strcasestr(lost->op.error_text, "timed out") && logged(lost->op.error_text));
	process_kill(peer);
}

TEST(an_inject_to_a_dead_peer_gives_an_error_with_no_context)
{
	use_short_timeout();
	struct node *node = OPEN();
	struct process *peer = start_victim(node);
	struct op error = { .done = true };

	process_kill(peer);
	node->options.attention = PROGRESS_ONLY;
	POST(fi_inject(node->ep, "x", 1, node->peer));
	NEXT_ENTRY(node, &error);
	await_death(node, &error, &peer->name);
	CHECK(!error.entry.op_context);
}

TEST_WITH(SHORT, a_peer_restarted_while_idle_works_both_ways_under_its_old_index)
{
	need_chosen_addresses();
	struct node *node = OPEN();
	struct process *peer = start_victim(node);

	WAIT_UNTIL(node_stats(node).active_peers == 0);
	process_kill(peer);
	peer = START(partner, node, .name = peer->name);
	await_unexpected(node, 1);
	work_with_partner(node, peer);
}

ROLE(listener)
{
	AWAIT_MESSAGE(post_receive(node, MEDIUM, 3));
	partner(node, parent);
}

TEST(a_send_that_finds_the_peer_restarted_reaches_the_new_process)
{
	need_chosen_addresses();
	struct node *node = OPEN();
	struct process *peer = start_victim(node);

	WAIT_UNTIL(node_stats(node).active_peers == 0);
	process_kill(peer);
	peer = START(listener, node, .name = peer->name);
	/* The new process must be older than the round trip that tells us its age. */
	run_for(short_timeout_ms());
	AWAIT(&post_send(node, MEDIUM, 3)->op);
	work_with_partner(node, peer);
}

TEST(the_first_call_after_a_peers_restart_can_be_a_send_to_the_new_process)
{
	need_chosen_addresses();
	set("FI_TERN_PROGRESS_THREAD", "off");
	struct node *node = OPEN();
	struct process *peer = start_victim(node);
	struct message *send;

	node->options.attention = NO_CALLS;
	process_kill(peer);
	peer = START(listener, node, .name = peer->name);
	sleep_ms(short_timeout_ms());
	send = post_send(node, MEDIUM, 3);
	node->options.attention = DISPATCH;
	AWAIT(&send->op);
	work_with_partner(node, peer);
}

TEST_WITH(OWN_NETWORK | ANY_PATH, what_the_old_process_may_have_seen_fails_and_is_not_repeated)
{
	struct node *node = OPEN();
	struct process *peer = start_victim(node);
	struct message *seen = post_send(node, LARGE, 2), *unacknowledged;

	/* With the window empty again, the next send is sure to leave. */
	AWAIT(&post_send(node, SMALL, 4)->op);
	process_stop(peer);
	unacknowledged = post_send(node, SMALL, 2);
	settle();
	drop_packets("output", "meta l4proto icmp");
	process_kill(peer);
	peer = START(listener, node, .name = peer->name);
	AWAIT_ERROR(&seen->op, FI_ECONNRESET);
	AWAIT_ERROR(&unacknowledged->op, FI_ECONNRESET);
	CHECK(strcasestr(seen->op.error_text, "restarted") && logged(seen->op.error_text));
	AWAIT(&post_send(node, MEDIUM, 3)->op);
	work_with_partner(node, peer);
}

TEST(a_client_may_start_before_its_server)
{
	need_chosen_addresses();
	PAIR(client, placeholder);
	struct name address = placeholder->name;
	struct message *early;
	struct process *server;

	node_close(placeholder);
	early = post_send(client, MEDIUM, 3);
	run_for(300);
	CHECK(!early->op.done);
	server = START(listener, client, .name = address);
	AWAIT(&early->op);
	work_with_partner(client, server);
}

TEST(a_server_that_never_starts_times_out)
{
	use_short_timeout();
	PAIR(client, placeholder);
	struct name address = placeholder->name;
	struct message *lost;

	node_close(placeholder);
	lost = post_send(client, SMALL, 1);
	AWAIT_ERROR(&lost->op, FI_ETIMEDOUT);
	await_death(client, &lost->op, &address);
}

TEST(a_client_that_vanishes_is_forgotten_after_the_idle_time)
{
	use_short_timeout();
	set("FI_TERN_IDLE_TIMEOUT", "200");
	struct node *node = OPEN();

	process_kill(start_victim(node));
	WAIT_UNTIL(node_stats(node).peers == 0);
}
