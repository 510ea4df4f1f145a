/* Finding a peer by its fi_addr_t. The channel set's get is the only step that hashes. */
#include <criterion/criterion.h>

#include "ops/peer.h"
#include "sim/script.h"

#define HOSTS 70 /* more than one page of the index */

static const struct tern_channel_set_ops *real_ops;
static struct tern_channel_set_ops counting_ops;
static uint32_t gets;

static struct tern_channel *count_get(struct tern_channel_set *set, const struct tern_addr *addr)
{
	gets++;
	return real_ops->get(set, addr);
}

static void send_to_all(void)
{
	for (uint32_t i = 1; i < HOSTS; i++)
		sim_move(0, i, 8, 1);
}

static void open_connected(void)
{
	sim_open_running(HOSTS);

	struct tern_channel_set *set = sim_at(0)->engine->config.channels;

	real_ops = set->ops;
	counting_ops = *real_ops;
	counting_ops.get = count_get;
	set->ops = &counting_ops;
	send_to_all();
	cr_assert_geq(gets, HOSTS - 1);
	gets = 0;
}

TestSuite(peer, .init = open_connected, .fini = sim_close, .timeout = 300);

Test(peer, known_peers_are_found_without_hashing_after_idling_and_after_an_insert)
{
	send_to_all();
	sim_run_for(5 * TERN_SECOND);
	send_to_all();
	sim_directory_set(&sim_at(0)->directory, 1000, sim_host(0));
	send_to_all();
	cr_assert_eq(gets, 0);
}

Test(peer, a_removed_index_is_refused_and_a_reused_one_reaches_its_new_peer)
{
	struct sim_directory *directory = &sim_at(0)->directory;

	sim_directory_set(directory, 1, NULL);
	sim_move(0, 3, 8, 1); /* its entry shares a page with the removed one */
	cr_assert_eq(tern_engine_send(sim_at(0)->engine, &(struct tern_request){ .addr = 1 }),
		     -FI_EINVAL);
	sim_directory_set(directory, 1, sim_host(2));
	sim_directory_set(directory, 2, sim_host(1));
	send_to_all();
	send_to_all();
	cr_assert_eq(gets, 2);
}

Test(peer, an_address_that_is_inserted_twice_is_reached_by_both_indices)
{
	sim_directory_set(&sim_at(0)->directory, 1000, sim_host(1));
	for (int i = 0; i < 20; i++) {
		sim_move(0, 1, 8, 1);
		sim_move(0, 2, 8, 1);
	}
	cr_assert_gt(gets, 0);
}

Test(peer, addresses_that_are_never_used_cost_under_a_byte_each)
{
	const uint32_t last = 1000000;

	sim_run_for(5 * TERN_SECOND);

	size_t before = sim_memory.bytes;

	sim_directory_set(&sim_at(0)->directory, 1, NULL);
	sim_directory_set(&sim_at(0)->directory, last, sim_host(1));
	sim_move(0, 1, 8, 1);
	sim_run_for(5 * TERN_SECOND);
	cr_assert_lt(sim_memory.bytes, before + last / 4);
}

static unsigned int claimed_index;

static unsigned int claim_index(const struct tern_channel *channel)
{
	return real_ops->status(channel) | claimed_index << TERN_CHANNEL_CONTEXT_SHIFT;
}

/* Whom host 0 takes a peer for, whose hello had this context index. Hosts stand for ports. */
static uint32_t origin_of(uint32_t host, unsigned int index)
{
	struct tern_engine *engine = sim_at(0)->engine;
	struct tern_active_peer *active;
	uint32_t origin;

	cr_assert_eq(tern_peer_resolve(engine, host), 0);
	active = tern_peer_activate(engine, engine->recent);
	claimed_index = index;
	counting_ops.status = claim_index;
	cr_assert(tern_peer_find_origin(active));
	counting_ops.status = real_ops->status;
	origin = sim_host_named(tern_peer_address(engine, active->origin))->index;
	tern_peer_forget_origin(active);
	sim_process_poll(sim_at(0));
	return origin;
}

Test(peer, a_peer_with_an_impossible_context_index_is_only_itself)
{
	struct sim_directory *directory = &sim_at(0)->directory;

	cr_assert_eq(origin_of(69, 1), 69); /* this link has no ports */
	sim_directory_init(directory, false, 2);
	cr_assert_eq(origin_of(69, TERN_CONTEXTS_LIMIT - 1), 6);
	cr_assert_eq(origin_of(69, TERN_CONTEXTS_LIMIT), 69);
	cr_assert_eq(origin_of(69, UINT8_MAX), 69);
	cr_assert_eq(origin_of(5, 4), 1);
	cr_assert_eq(origin_of(5, 6), 5);
	sim_directory_init(directory, false, 1);
}
