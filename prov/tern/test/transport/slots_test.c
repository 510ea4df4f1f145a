/* A receive queue of slots, as on the verbs link, holds no more datagrams for their being short. */
#include <criterion/criterion.h>

#include "sim/script.h"

Test(slots, a_sender_of_small_datagrams_does_not_overrun_large_slots)
{
	struct sim_process_config config = sim_process_defaults();

	config.link = (struct sim_link_traits){ .tx_batch = 32, .rx_batch = 32 };
	sim_open(1, 2);
	sim_network.delay_ns = TERN_US;
	sim_host(0)->max_datagram = 4096;
	sim_host(0)->rx_capacity_bytes = 125 * 4096;
	sim_host(0)->rx_has_slots = true;
	sim_host(1)->max_datagram = TERN_DATAGRAM_MIN;
	sim_start(1, &config);
	config.latency_ns = 200 * TERN_US;
	sim_start(0, &config);
	sim_move(1, 0, 8 * SIM_MIB, 1);
	/* Without the slots in the advice, 8% of the packets overflow. */
	cr_assert_lt(sim_network.overflows, 8 * SIM_KIB / 100, "%lu", sim_network.overflows);
	sim_close();
}
