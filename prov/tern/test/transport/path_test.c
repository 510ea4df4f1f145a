/* The size of datagrams. */
#include <criterion/criterion.h>

#include "sim/history.h"
#include "sim/script.h"
#include "transport/state.h"

TestSuite(path, .timeout = 300);

static void open_path(uint32_t sender_mtu, uint32_t receiver_mtu, uint32_t path_mtu)
{
	sim_open(1, 2);
	sim_host(0)->max_datagram = sender_mtu;
	sim_host(1)->max_datagram = receiver_mtu;
	sim_host(1)->path_mtu = path_mtu;
	sim_start_all(NULL);
}

/* Of the datagrams that carry a large message, once the search has had its time. */
static uint64_t settled_size(void)
{
	for (int i = 0; i < 8; i++) {
		sim_move(0, 1, SIM_MIB, 1);
		sim_run_for(TERN_SECOND);
	}

	struct tern_traffic before = sim_transport_stats(1).traffic;

	sim_move(0, 1, 4 * SIM_MIB, 1);

	struct tern_traffic after = sim_transport_stats(1).traffic;
	uint64_t mean = (after.rx_bytes - before.rx_bytes) / (after.rx_pkts - before.rx_pkts);
	uint64_t size = sim_peer_stats(0, 1).datagram_size;

	cr_assert(mean <= size && mean > size * 95 / 100, "%" PRIu64 " of %" PRIu64, mean, size);
	sim_close();
	return size;
}

Test(path, jumbo_frames_are_filled)
{
	open_path(TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX);
	cr_assert_eq(settled_size(), TERN_DATAGRAM_MAX);
}

Test(path, the_smaller_of_two_mtus_is_used)
{
	open_path(TERN_DATAGRAM_MAX, 1472, TERN_DATAGRAM_MAX);
	cr_assert_eq(settled_size(), 1472);
	open_path(1232, 4096, TERN_DATAGRAM_MAX);
	cr_assert_eq(settled_size(), 1232);
}

Test(path, the_largest_size_that_passes_a_black_hole_is_found)
{
	static const uint32_t limits[] = { TERN_DATAGRAM_MIN, 1422, 1472, 4000, 8922 };

	for (size_t i = 0; i < TERN_COUNT_OF(limits); i++) {
		open_path(TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX, limits[i]);

		uint64_t size = settled_size();

		cr_expect(size <= limits[i] && size >= limits[i] * 95 / 100, "%" PRIu64 " of %u",
			  size, limits[i]);
	}
}

Test(path, a_transfer_survives_a_path_that_shrinks_under_it)
{
	struct sim_op *send, *receive;

	open_path(TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX);
	sim_move_partly(0, 1, &send, &receive);
	cr_assert_eq(sim_peer_stats(0, 1).datagram_size, TERN_DATAGRAM_MAX);
	sim_host(1)->path_mtu = 1472;
	cr_assert_eq(sim_await(send), 0);
	cr_assert_geq(settled_size(), 1400);
}

Test(path, fragments_all_cross_a_queue_that_holds_only_some)
{
	struct sim_op *send, *receive;

	open_path(TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX);
	sim_move_partly(0, 1, &send, &receive);
	sim_host(1)->path_mtu = TERN_DATAGRAM_MIN;
	sim_host(1)->bottleneck =
		(struct sim_bottleneck){ .bits_per_second = 100000000, .queue_bytes = 4 * SIM_KIB };
	cr_assert_eq(sim_await(send), 0);
}

Test(path, loss_is_not_taken_for_a_black_hole_for_long)
{
	open_path(1472, 1472, 1472);
	sim_network.loss = 0.1;
	sim_move(0, 1, SIM_MIB, 8);
	sim_network.loss = 0;
	cr_assert_eq(settled_size(), 1472);
}

Test(path, one_that_carries_pings_but_no_full_datagram_times_out_calmly)
{
	open_path(1472, 1472, 600);
	sim_history_outage(sim_host(1), 120 * TERN_SECOND);
	sim_expect(1, 10 * SIM_KIB);
	cr_assert_eq(sim_await(sim_offer(0, 1, 10 * SIM_KIB)), FI_ETIMEDOUT);
	cr_assert_lt(sim_transport_stats(0).traffic.resent_pkts, 2000);
}

Test(path, steady_sends_that_are_all_too_large_do_not_put_off_the_probes)
{
	struct sim_op *receive;

	open_path(TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX, TERN_DATAGRAM_MAX);
	sim_move(0, 1, 8 * SIM_MIB, 1);
	/* The outage makes the probes back off, until the sends come more often than they do. */
	sim_partition(sim_host(1), TERN_SECOND, true, true);
	sim_host(1)->path_mtu = 1472;
	receive = sim_expect(1, 2000);
	for (int i = 0; i < 30; i++) {
		sim_offer(0, 1, 2000);
		sim_run_for(100 * TERN_MS);
	}
	cr_assert_eq(receive->outcome, SIM_SUCCEEDED);
	sim_close();
}
