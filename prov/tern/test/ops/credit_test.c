/* Credit that is held by crashed peers, and a receiver that is out of memory. */
#include <criterion/criterion.h>

#include "ops/state.h"
#include "sim/script.h"

TestSuite(credit, .timeout = 300);

/* Clients earn credit from host 0, and then crash. Host 1 is left unused. */
static void let_clients_vanish(uint32_t clients, uint64_t limit_bytes)
{
	struct sim_process_config config = sim_process_defaults();

	config.unexpected_limit_bytes = limit_bytes;
	sim_open(1, 2 + clients);
	sim_network.reports_closed_ports = false;
	sim_start_all(&config);
	for (uint32_t i = 2; i < 2 + clients; i++) {
		sim_move(i, 0, 10000, 50);
		sim_process_crash(sim_at(i));
	}
}

Test(credit, sends_that_found_the_pool_empty_complete_once_its_holders_prove_dead)
{
	struct sim_op *sends[16];

	let_clients_vanish(30, SIM_MIB);
	for (size_t i = 0; i < TERN_COUNT_OF(sends); i++)
		sends[i] = sim_offer(1, 0, 32 * SIM_KIB);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(sends[15]->outcome, SIM_PENDING);
	sim_run_for(sim_at(0)->config.peer_timeout_ns + TERN_SECOND);
	for (size_t i = 0; i < TERN_COUNT_OF(sends); i++)
		cr_assert_eq(sends[i]->outcome, SIM_SUCCEEDED);
	sim_close();
}

Test(credit, a_holder_is_left_alone_until_its_credit_is_wanted)
{
	let_clients_vanish(1, 4 * SIM_MIB);
	sim_run_for(TERN_SECOND);

	uint64_t sent = sim_network.sent;

	sim_run_for(2 * sim_at(0)->config.peer_timeout_ns);
	cr_assert_gt(sim_at(0)->engine->credit_used[TERN_BYTES], 0);
	cr_assert_eq(sim_network.sent, sent);
	for (int i = 0; i < 120; i++)
		sim_offer(1, 0, 32 * SIM_KIB);
	sim_run_for(2 * sim_at(0)->config.peer_timeout_ns);
	cr_assert_eq(sim_at(0)->deaths, 1);
	cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_bytes, 120 * (32 * SIM_KIB));

	/* Stored messages now fill the pool, but no peer holds a surplus, so none is pinged. */
	sent = sim_network.sent;
	sim_run_for(10 * TERN_SECOND);
	cr_assert_eq(sim_network.sent, sent);
	sim_close();
}

Test(credit, unexpected_messages_leave_the_memory_to_receive_them)
{
	if (!TERN_CACHING)
		cr_skip_test("nothing is cached under AddressSanitizer");

	struct sim_process_config config = sim_process_defaults();

	config.unexpected_limit_bytes = 0;
	sim_open(1, 2);
	sim_start_all(&config);
	for (int i = 0; i < 100; i++)
		sim_offer(1, 0, 1000);
	sim_run_for(TERN_SECOND);
	sim_memory.failure_share = 1;
	for (int i = 0; i < 100; i++)
		cr_assert_eq(sim_await(sim_expect(0, 1000)), 0);
	sim_close();
}
