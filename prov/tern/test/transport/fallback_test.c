/* Paths that lose whatever is marked ECN-capable, or sent in a batch. */
#include <criterion/criterion.h>

#include "sim/script.h"

TestSuite(fallback, .timeout = 300);

static struct {
	uint64_t marked, batched;
} sent_to[3];

static bool count_kinds(struct sim_datagram *datagram)
{
	sent_to[datagram->to->index].marked += datagram->marked;
	sent_to[datagram->to->index].batched += datagram->batched;
	return true;
}

/* Moves a message from 0 to each of the others, and counts how its datagrams were sent. */
static void move_to_both(void)
{
	memset(sent_to, 0, sizeof(sent_to));
	sim_network.tap = count_kinds;
	sim_move(0, 1, SIM_MIB, 1);
	sim_move(0, 2, SIM_MIB, 1);
}

Test(fallback, a_path_that_drops_marked_datagrams_gets_none)
{
	sim_open_running(3);
	sim_host(1)->drops_marked = true;
	move_to_both();
	move_to_both();
	cr_assert(!sent_to[1].marked && sent_to[1].batched);
	cr_assert_gt(sent_to[2].marked, 700, "the other path keeps its marks");
	sim_close();
}

Test(fallback, the_peer_stops_marking_if_only_its_acks_are_dropped)
{
	uint64_t start_ns;

	sim_open_running(2);
	sim_host(0)->drops_marked = true;
	start_ns = sim_now_ns;
	sim_move(0, 1, SIM_MIB, 1);
	cr_assert_lt(sim_now_ns - start_ns, TERN_SECOND);
	sim_close();
}

Test(fallback, a_path_that_drops_batches_gets_single_datagrams)
{
	uint64_t resent;

	sim_open_running(3);
	sim_host(1)->drops_batched = true;
	move_to_both();
	resent = sim_peer_stats(0, 1).traffic.resent_pkts;
	cr_assert_lt(resent, 200, "%" PRIu64, resent);
	move_to_both();
	cr_assert(sent_to[1].marked && !sent_to[1].batched);
	cr_assert_gt(sent_to[2].batched, 600, "the other path keeps its batches");
	sim_close();
}

Test(fallback, a_mended_path_gets_both_again)
{
	sim_open_running(3);
	sim_host(1)->drops_marked = sim_host(1)->drops_batched = true;
	move_to_both();
	sim_host(1)->drops_marked = sim_host(1)->drops_batched = false;
	sim_run_for(70 * TERN_SECOND);
	move_to_both();
	move_to_both();
	cr_assert(sent_to[1].marked > 700 && sent_to[1].batched > 600);
	sim_close();
}

Test(fallback, heavy_loss_alone_ends_neither)
{
	sim_open_running(3);
	sim_network.loss = 0.2;
	sim_move(0, 1, 16 * SIM_MIB, 1);
	sim_network.loss = 0;
	move_to_both();
	cr_assert(sent_to[1].marked > 700 && sent_to[1].batched > 300);
	sim_close();
}
