/* What goes on while the application makes no calls, or cannot. */
#include "harness/test.h"

#define KEY 1

TEST_WITH(SHORT, a_target_that_makes_no_calls_serves_rma_and_atomics)
{
	struct node *a = OPEN(), *b = OPEN(.progress = FI_PROGRESS_AUTO, .attention = NO_CALLS);
	uint64_t *in = zeroed(LARGE), one = 1, before;
	struct op ops[3] = { 0 };

	CHECK_EQ(b->info->domain_attr->data_progress, FI_PROGRESS_AUTO);
	introduce(a, b);
	node_expose(b, zeroed(LARGE), LARGE, REMOTE_ACCESS, KEY);
	POST(fi_write(a->ep, patterned(LARGE, 1), LARGE, NULL, a->peer, 0, KEY, &ops[0]));
	AWAIT(&ops[0]);
	POST(fi_read(a->ep, in, LARGE, NULL, a->peer, 0, KEY, &ops[1]));
	AWAIT(&ops[1]);
	CHECK_PATTERN(in, LARGE, 1);
	POST(fi_fetch_atomic(a->ep, &one, 1, NULL, &before, NULL, a->peer, 0, KEY, FI_UINT64,
			     FI_SUM, &ops[2]));
	AWAIT(&ops[2]);
	CHECK_EQ(before, in[0]);
}

TEST_WITH(NETWORK_PATH, sends_are_not_stranded_by_a_sender_that_stops_calling)
{
	set("FI_TERN_FAULTS", "drop=20%%,seed=5");
	struct node *a = OPEN(.progress = FI_PROGRESS_MANUAL, .attention = NO_CALLS), *b = OPEN();

	introduce(a, b);
	/* The second burst finds the progress thread asleep. */
	for (int burst = 0; burst < 2; burst++) {
		for (uint64_t tag = 0; tag < 50; tag++)
			POST(fi_tinject(a->ep, patterned(SMALL, tag), SMALL, a->peer, tag));
		post_send(a, LARGE, 50);
		for (uint64_t tag = 0; tag <= 50; tag++)
			AWAIT_MESSAGE(post_receive(b, tag < 50 ? SMALL : LARGE, tag));
		run_for(300);
	}
}

TEST_WITH(NETWORK_PATH, polling_alone_is_enough_without_the_thread)
{
	set("FI_TERN_PROGRESS_THREAD", "off");
	set("FI_TERN_FAULTS", "drop=5%%,seed=6");
	PAIR(a, b, .progress = FI_PROGRESS_MANUAL);

	exchange(a, b);
}

TEST(a_peer_that_computes_for_many_timeouts_is_alive)
{
	use_short_timeout();
	struct node *a = OPEN(), *b = OPEN(.attention = NO_CALLS);
	struct message *unmatched;

	introduce(a, b);
	unmatched = post_send(a, LARGE, 1);
	run_for(3 * short_timeout_ms());
	CHECK(!unmatched->op.done);
	b->options.attention = DISPATCH;
	AWAIT_MESSAGE(post_receive(b, LARGE, 1));
	AWAIT(&unmatched->op);
	CHECK(node_stats(a).deaths == 0 && node_stats(b).deaths == 0);
}

ROLE(waiting_sender)
{
	struct message *unmatched = post_send(node, LARGE, 1);

	AWAIT(&unmatched->op);
	process_meet(parent);
	CHECK_EQ(node_stats(node).deaths, 0);
}

TEST_WITH(OWN_NETWORK, a_process_that_was_stopped_gives_its_peers_a_fresh_chance)
{
	set("FI_TERN_PEER_TIMEOUT", "0");
	struct node *node = OPEN();

	use_short_timeout();
	struct process *peer = START(waiting_sender, node);

	await_unexpected(node, 1);
	/* Nothing of ours may wait in its socket to vouch for us. */
	drop_packets("input", "meta l4proto udp");
	process_stop(peer);
	run_for(2 * short_timeout_ms());
	heal_network();
	process_continue(peer);
	settle();
	AWAIT_MESSAGE(post_receive(node, LARGE, 1));
	process_meet(peer);
	process_join(peer);
}

TEST(an_idle_connection_is_retired_and_comes_back_unnoticed)
{
	set("FI_TERN_IDLE_TIMEOUT", "200");
	PAIR(a, b);

	exchange(a, b);
	WAIT_UNTIL(node_stats(a).peers == 0 && node_stats(b).peers == 0);
	exchange(b, a);
	CHECK(node_stats(a).deaths == 0 && node_stats(b).deaths == 0);
}
