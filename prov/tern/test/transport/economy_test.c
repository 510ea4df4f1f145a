/* What ordinary traffic costs in datagrams, allocations and memory. */
#include <criterion/criterion.h>

#include "ops/state.h"
#include "sim/script.h"
#include "transport/conn.h"

TestSuite(economy, .timeout = 300);

static void ping_pong_of(size_t len, int rounds)
{
	for (int i = 0; i < 2 * rounds; i++) {
		struct sim_op *receive = sim_expect(!(i % 2), len);

		sim_offer(i % 2, !(i % 2), len);
		sim_await(receive);
	}
}

static void ping_pong(int rounds)
{
	ping_pong_of(8, rounds);
}

static uint32_t short_datagrams;

static bool count_short(struct sim_datagram *datagram)
{
	short_datagrams += datagram->len < 100;
	return true;
}

Test(economy, a_ping_pong_costs_one_datagram_each_way)
{
	sim_open_running(2);
	ping_pong(20);

	uint64_t sent = sim_network.sent;

	ping_pong(1000);
	/* Credit is granted a few times, ever more rarely. */
	cr_assert_leq(sim_network.sent - sent, 2000 + 8, "%" PRIu64, sim_network.sent - sent);
	sim_close();
}

Test(economy, replies_of_several_batches_carry_the_acks_and_grants)
{
	sim_open_running(2);
	sim_network.tap = count_short;
	for (size_t len = 64 * SIM_KIB; len <= 192 * SIM_KIB; len += 64 * SIM_KIB) {
		ping_pong_of(len, 20);
		short_datagrams = 0;
		ping_pong_of(len, 50);
		/* These few carry credit. */
		cr_assert_leq(short_datagrams, 10, "%u at %zu bytes", short_datagrams, len);
	}
	sim_close();
}

Test(economy, both_sides_of_an_exchange_do_not_wait_to_ack)
{
	uint64_t start_ns = 0;

	sim_open_running(2);
	for (int i = -20; i < 100; i++) {
		struct sim_op *ops[] = { sim_expect(0, 8), sim_expect(1, 8), sim_offer(0, 1, 8),
					 sim_offer(1, 0, 8) };

		if (!i)
			start_ns = sim_now_ns;
		for (size_t op = 0; op < TERN_COUNT_OF(ops); op++)
			sim_await(ops[op]);
	}
	cr_assert_lt((sim_now_ns - start_ns) / 100,
		     2 * sim_network.delay_ns + TERN_ACK_DELAY_NS / 4, "%" PRIu64 " ns",
		     (sim_now_ns - start_ns) / 100);
	sim_close();
}

Test(economy, a_one_way_sender_does_not_wait_for_acks)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);
	for (int i = 0; i < 20; i++)
		cr_assert_lt(sim_move(0, 1, 8, 1), 3 * sim_network.delay_ns);
	sim_close();
}

Test(economy, a_lone_message_leaves_in_the_call_that_posts_it)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_SECOND);

	uint64_t sent = sim_network.sent;

	sim_offer(0, 1, 8);
	cr_assert_eq(sim_network.sent, sent + 1);
	sim_close();
}

Test(economy, small_messages_share_datagrams)
{
	sim_open_running(2);
	sim_move(0, 1, SIM_MIB, 1);

	uint64_t sent = sim_transport_stats(0).traffic.tx_pkts;

	for (uint64_t tag = 1; tag <= 63 * 20; tag++)
		sim_send(sim_at(0),
			 (struct sim_post){
				 .peer = sim_host(1), .len = 8, .tag = tag, .flags = FI_TAGGED });
	sim_drain();
	cr_assert_leq(sim_transport_stats(0).traffic.tx_pkts - sent, 20 + 4);
	sim_close();
}

Test(economy, a_long_burst_of_small_posts_starts_to_leave_before_it_ends)
{
	sim_open_running(2);
	sim_move(0, 1, SIM_MIB, 1);

	uint64_t sent = sim_network.sent;

	for (int i = 0; i < 100; i++)
		sim_offer(0, 1, 8);
	cr_assert_eq(sim_network.sent - sent, 1);
	for (int i = 0; i < 100; i++)
		sim_offer(0, 1, 8);
	cr_assert_gt(sim_network.sent - sent, 1);
	sim_drain();
	sim_close();
}

Test(economy, a_post_that_reads_acks_still_sends_only_full_batches)
{
	sim_open_running(2);
	sim_move(0, 1, 64 * SIM_KIB, 100);

	uint64_t sent = sim_network.sent;

	sim_at(0)->clock_offset_ns += 200 * TERN_US;
	sim_send(sim_at(0), (struct sim_post){ .peer = sim_host(1),
					       .len = 64 * SIM_KIB,
					       .flags = FI_TAGGED | FI_MORE });
	cr_assert_eq(sim_network.sent - sent, 44, "%" PRIu64, sim_network.sent - sent);
	sim_expect(1, 64 * SIM_KIB);
	sim_drain();
	sim_close();
}

Test(economy, idle_connections_are_silent)
{
	sim_open_running(2);
	ping_pong(5);
	sim_move(0, 1, SIM_MIB, 1);
	sim_run_for(5 * TERN_SECOND);

	uint64_t sent = sim_network.sent;

	sim_run_for(500 * TERN_SECOND);
	cr_assert_eq(sim_network.sent, sent);
	cr_assert(sim_peer_stats(0, 1).connected);
	cr_assert_eq(sim_transport_stats(0).active_peers, 0);
	sim_close();
}

/* At worst, the table that finds a connection has two buckets for each; the peer index has one
 * entry. */
_Static_assert(sizeof(struct tern_conn) + sizeof(struct tern_peer) + 3 * sizeof(uint32_t) <= 256,
	       "an idle peer costs at most 256 bytes");

Test(economy, an_idle_peer_takes_at_most_256_bytes)
{
	const uint32_t peers = 4000;

	sim_open_running(1 + peers);
	sim_move(0, 1, 8, 1);
	sim_run_for(5 * TERN_SECOND);
	for (uint32_t i = 2; i <= peers; i++)
		sim_move(0, i, 8, 1);
	sim_run_for(5 * TERN_SECOND);
	cr_assert_eq(sim_transport_stats(0).peers, peers);
	for (uint32_t i = 1; i <= peers; i++)
		sim_process_crash(sim_at(i));

	size_t with_peers = sim_memory.bytes;

	sim_process_crash(sim_at(0));
	sim_start(0, NULL);
	cr_assert_lt(sim_memory.bytes, SIM_MIB);
	cr_assert_leq((with_peers - sim_memory.bytes) / peers, 256, "%zu bytes",
		      (with_peers - sim_memory.bytes) / peers);
	sim_close();
}

Test(economy, a_link_in_trouble_sets_how_soon_we_wake)
{
	sim_open_running(1);

	struct tern_link *link = &sim_at(0)->link.base;
	const struct tern_engine *engine = sim_at(0)->engine;
	uint64_t retry_ns;

	cr_assert_eq(tern_engine_due_ns(engine), TERN_NEVER);
	link->backlogged = true;
	retry_ns = tern_engine_due_ns(engine);
	cr_assert_neq(retry_ns, TERN_NEVER);
	link->stalled = true;
	cr_assert_gt(tern_engine_due_ns(engine), retry_ns + TERN_MS);
	link->backlogged = link->stalled = false;
	link->recovery_ns = retry_ns + TERN_SECOND;
	cr_assert_eq(tern_engine_due_ns(engine), link->recovery_ns);
	link->recovery_ns = 0;
	sim_close();
}
