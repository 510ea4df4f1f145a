/* Routes and rails that fall silent, and come back. */
#include <criterion/criterion.h>

#include "sim/adversary.h"
#include "sim/script.h"
#include "transport/multipath.h"

#define PAUSE_MAX_NS (50 * TERN_MS)

TestSuite(failover, .timeout = 600);

static void open_hosts(uint64_t seed, uint32_t hosts, uint8_t rails, uint8_t routes)
{
	sim_open(seed, hosts);
	sim_network.hash_seed = seed;
	for (uint32_t host = 0; host < hosts; host++) {
		sim_host(host)->rail_count = rails;
		sim_host(host)->route_count = routes;
		for (size_t i = 0; i < SIM_ROUTES_MAX; i++)
			sim_host(host)->routes[i].bottleneck =
				(struct sim_bottleneck){ 500000000, 256 * SIM_KIB, 0, 0 };
	}
}

static void cut(uint32_t route, uint64_t until_ns)
{
	for (uint32_t host = 0; host < sim_network.host_count; host++)
		sim_host(host)->routes[route].dead_until_ns = until_ns;
}

static uint64_t slowest_exchange_ns(size_t len, int rounds)
{
	uint64_t slowest_ns = 0;

	for (int i = 0; i < 2 * rounds; i++)
		slowest_ns = tern_max(slowest_ns, sim_move(i % 2, !(i % 2), len, 1));
	return slowest_ns;
}

static void check_each_cut(uint8_t rails, uint8_t routes, size_t len, uint64_t seeds)
{
	for (uint64_t seed = 0; seed < seeds * (rails + routes); seed++) {
		uint64_t slowest_ns;

		open_hosts(seed / (rails + routes), 2, rails, routes);
		sim_start_all(NULL);
		slowest_exchange_ns(len, 20);
		cut(seed % (rails + routes), TERN_NEVER);
		slowest_ns = slowest_exchange_ns(len, 20);
		cr_expect_lt(slowest_ns, PAUSE_MAX_NS, "seed %" PRIu64 ": %" PRIu64 " ns", seed,
			     slowest_ns);
		sim_close();
	}
}

Test(failover, ping_pong_survives_the_loss_of_any_rail_or_route)
{
	check_each_cut(2, 0, 8, 1);
	check_each_cut(0, 4, 8, 25);
}

Test(failover, so_do_large_messages)
{
	check_each_cut(2, 0, 256 * SIM_KIB, 1);
	check_each_cut(0, 4, 256 * SIM_KIB, 3);
}

Test(failover, a_flapping_rail_is_left_and_taken_up_again)
{
	open_hosts(1, 2, 2, 0);
	sim_start_all(NULL);
	sim_job_start_stream(sim_at(0), sim_at(1), 64 * SIM_KIB, 16);
	sim_run_for(50 * TERN_MS);
	for (uint32_t turn = 0; turn < 4; turn++) {
		const struct sim_route *rail = &sim_host(1)->routes[turn % 2];
		uint64_t received = sim_job.received_msgs, bytes;

		cut(turn % 2, sim_now_ns + (turn < 2 ? 60 * TERN_MS : TERN_SECOND));
		sim_run_for(PAUSE_MAX_NS);
		cr_assert_gt(sim_job.received_msgs, received + 20);
		cr_assert_eq(sim_peer_stats(0, 1).failed_paths, 1);
		sim_run_for(rail->dead_until_ns - sim_now_ns + 600 * TERN_MS);
		bytes = rail->carried_bytes;
		sim_run_for(16 * TERN_MS);
		cr_assert_gt(rail->carried_bytes - bytes, 800000, "of a million");
	}
	cr_assert_eq(sim_job.failed_ops, 0);
	cr_assert_eq(sim_transport_stats(0).failovers, 4);
	sim_job_close();
}

Test(failover, an_idle_connection_remembers_its_rails)
{
	open_hosts(1, 2, 2, 0);
	sim_start_all(NULL);
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(sim_transport_stats(0).active_peers, 0);
	cut(0, TERN_NEVER);
	cr_assert_lt(slowest_exchange_ns(8, 1), PAUSE_MAX_NS);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(sim_transport_stats(0).active_peers, 0);
	cr_assert_lt(slowest_exchange_ns(8, 1), TERN_MS);
	sim_close();
}

Test(failover, only_so_many_idle_connections_do)
{
	const uint32_t peers = TERN_PARKED_MAX + 8;

	open_hosts(1, 1 + peers, 2, 0);
	sim_start_all(NULL);
	for (uint32_t i = 1; i <= peers; i++)
		sim_move(0, i, 8, 1);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(sim_at(0)->transport->parked.count, TERN_PARKED_MAX);
	cut(0, TERN_NEVER);
	cr_assert_lt(sim_move(1, 0, 8, 1), 4 * PAUSE_MAX_NS);
	cr_assert_lt(sim_move(0, 2, 8, 1), PAUSE_MAX_NS);
	sim_close();
}

Test(failover, a_handshake_gets_round_a_dead_rail_or_route)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct sim_process_config config = sim_process_defaults();
		bool rails = seed < 2;

		config.key = seed % 2 ? "a key" : NULL;
		open_hosts(seed, 2, rails ? 2 : 0, rails ? 0 : 4);
		sim_start_all(&config);
		cut(0, TERN_NEVER);
		cr_expect_lt(slowest_exchange_ns(10 * SIM_KIB, 1), (rails ? 1 : 30) * 100 * TERN_MS,
			     "seed %" PRIu64, seed);
		sim_close();
	}
}

static bool report_port_closed(struct sim_datagram *datagram)
{
	sim_adversary_attack(datagram, SIM_FORGE_ICMP);
	return true;
}

Test(failover, forged_icmp_keeps_no_encrypted_connection_or_handshake_on_a_dead_route)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = "a key";
	for (uint64_t seed = 0; seed < 16; seed++) {
		bool connected = seed < 8;

		open_hosts(seed / 4, 2, 0, 4);
		sim_start_all(&config);
		if (connected)
			slowest_exchange_ns(8, 20);
		cut(seed % 4, TERN_NEVER);
		sim_network.tap = report_port_closed;
		cr_expect_lt(slowest_exchange_ns(8, 5), connected ? PAUSE_MAX_NS : 3 * TERN_SECOND,
			     "seed %" PRIu64, seed);
		sim_close();
	}
}

/* The first release ignores labels, and so takes each of our rails and ports for another peer. */
static bool hide_paths_feature(struct sim_datagram *datagram)
{
	struct tern_hello hello;
	uint8_t copy[TERN_HELLO_SIZE];

	if (datagram->data[1] != TERN_PKT_REQUEST && datagram->data[1] != TERN_PKT_RESPONSE)
		return true;
	memcpy(copy, datagram->data, sizeof(copy));
	cr_assert(tern_wire_get_hello(copy, sizeof(copy), &hello));
	hello.features &= ~TERN_FEATURE_PATHS;
	tern_wire_put_hello(datagram->data, &hello);
	return true;
}

static void connect_to_late_starter(const struct sim_process_config *config,
				    bool (*tap)(struct sim_datagram *))
{
	struct sim_op *send;

	open_hosts(1, 2, 0, 0);
	sim_host(0)->rail_count = 2;
	sim_network.reports_closed_ports = false;
	sim_network.tap = tap;
	sim_start(0, config);
	send = sim_offer(0, 1, 8);
	sim_run_for(200 * TERN_MS);
	sim_start(1, config);
	sim_expect(1, 8);
	cr_assert_eq(sim_await(send), 0);
	cr_assert(tern_conn_connected(
		tern_conn_find(&sim_at(1)->transport->conns, &sim_host(0)->addr)));
	sim_close();
}

Test(failover, a_peer_without_paths_knows_us_by_our_name)
{
	connect_to_late_starter(NULL, hide_paths_feature);
}

/* With a key it refuses those others, whose address is not the name that they signed. */
static bool spoil_requests_of_further_rails(struct sim_datagram *datagram)
{
	return !datagram->from_rail || hide_paths_feature(datagram);
}

Test(failover, its_refusal_of_a_further_rail_fails_nothing)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = "a key";
	connect_to_late_starter(&config, spoil_requests_of_further_rails);
}

Test(failover, a_connection_retires_round_a_dead_route)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct sim_process_config config = sim_process_defaults();

		config.idle_timeout_ns = 4 * TERN_SECOND;
		open_hosts(seed / 4, 2, 0, 4);
		sim_start(0, &config);
		sim_start(1, NULL);
		sim_move(0, 1, 8, 1);
		sim_run_for(TERN_SECOND);
		cut(seed % 4, TERN_NEVER);
		sim_run_for(2 * config.idle_timeout_ns);
		cr_expect_lt(sim_move(0, 1, 8, 1), 3 * TERN_SECOND, "seed %" PRIu64, seed);
		sim_close();
	}
}

Test(failover, a_restart_is_noticed_round_a_dead_route)
{
	for (uint64_t seed = 0; seed < 16; seed++) {
		open_hosts(seed / 4, 2, 0, 4);
		sim_start_all(NULL);
		sim_move(0, 1, 8, 1);
		sim_run_for(TERN_SECOND);
		cut(seed % 4, TERN_NEVER);
		sim_process_crash(sim_at(1));
		sim_start(1, NULL);
		sim_run_for(TERN_SECOND);
		cr_expect_lt(sim_move(0, 1, 8, 1), 3 * TERN_SECOND, "seed %" PRIu64, seed);
		sim_close();
	}
}

Test(failover, other_paths_go_without_marks_too)
{
	for (uint64_t seed = 0; seed < 10; seed++) {
		bool rails = seed < 2;

		open_hosts(seed / 4, 2, rails ? 2 : 0, rails ? 0 : 4);
		sim_host(1)->drops_marked = true;
		sim_start_all(NULL);
		slowest_exchange_ns(8, 2);
		cut(seed % (rails ? 2 : 4), TERN_NEVER);
		cr_expect_lt(slowest_exchange_ns(8, 2), 2 * TERN_SECOND, "seed %" PRIu64, seed);
		sim_close();
	}
}

Test(failover, a_handshake_by_a_further_rail_outlasts_a_lack_of_memory)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		struct sim_op *send;

		open_hosts(seed, 2, 2, 0);
		sim_start_all(NULL);
		cut(0, TERN_NEVER);
		sim_expect(1, 8);
		send = sim_offer(0, 1, 8);
		sim_memory.failure_share = 0.2;
		cr_assert_eq(sim_await(send), 0);
		sim_close();
	}
}

static uint64_t pings;

static bool is_ping(const struct sim_datagram *datagram)
{
	struct tern_header header;

	return datagram->data[1] == TERN_PKT_ACK &&
	       tern_wire_get_header(datagram->data, datagram->len, &header) &&
	       header.flags & TERN_HDR_ACK_NOW;
}

static bool count_pings(struct sim_datagram *datagram)
{
	pings += is_ping(datagram);
	return true;
}

Test(failover, a_quick_rail_is_not_pinged_for_what_a_slow_one_carries)
{
	open_hosts(1, 2, 2, 0);
	sim_host(0)->routes[1].delay_ns = sim_host(1)->routes[1].delay_ns = 10 * TERN_MS;
	sim_start_all(NULL);
	slowest_exchange_ns(256 * SIM_KIB, 20);
	sim_network.tap = count_pings;
	slowest_exchange_ns(256 * SIM_KIB, 10);
	cr_assert_gt(sim_host(1)->routes[1].carried_bytes, 64 * SIM_KIB);
	cr_assert_lt(pings, 100, "%" PRIu64, pings);
	sim_close();
}

static struct sim_datagram *last_ack;

static bool keep_last_ack(struct sim_datagram *datagram)
{
	if (datagram->data[1] == TERN_PKT_ACK && !is_ping(datagram) &&
	    datagram->to == sim_host(0)) {
		sim_free(last_ack);
		last_ack = sim_datagram_copy(datagram);
	}
	return true;
}

Test(failover, a_mended_rail_keeps_no_idle_connection_awake)
{
	uint64_t sent;

	open_hosts(1, 2, 2, 0);
	sim_start_all(NULL);
	slowest_exchange_ns(8, 4);
	cut(0, sim_now_ns + TERN_SECOND);
	sim_network.tap = keep_last_ack;
	slowest_exchange_ns(8, 4);
	sim_run_for(2 * TERN_SECOND);
	sim_network.tap = NULL;
	sim_network_forge(last_ack);
	sent = sim_network.sent;
	sim_run_for(10 * TERN_SECOND);
	cr_assert_eq(sim_network.sent, sent, "%" PRIu64, sim_network.sent - sent);
	slowest_exchange_ns(8, 100);
	cr_assert_eq(sim_peer_stats(0, 1).failed_paths, 0);
	sim_close();
}

Test(failover, peers_may_have_different_numbers_of_rails)
{
	open_hosts(1, 3, 3, 0);
	sim_host(1)->rail_count = 2;
	sim_host(2)->rail_count = 0;
	sim_start_all(NULL);
	for (uint32_t peer = 1; peer < 3; peer++) {
		sim_move(0, peer, SIM_MIB, 1);
		sim_move(peer, 0, SIM_MIB, 1);
		cr_assert_eq(sim_peer_stats(0, peer).paths, 3 - peer);
		cr_assert_eq(sim_peer_stats(peer, 0).paths, 3 - peer);
	}
	sim_close();
}

Test(failover, a_slow_peer_is_no_failed_path)
{
	open_hosts(1, 2, 2, 0);
	sim_start_all(NULL);
	sim_job_start_stream(sim_at(0), sim_at(1), 64 * SIM_KIB, 16);
	for (uint64_t pause_ns = TERN_MS; pause_ns < TERN_SECOND; pause_ns *= 3) {
		sim_run_for(10 * TERN_MS);
		sim_process_pause(sim_at(1), pause_ns);
		sim_run_for(pause_ns);
	}
	cr_assert_eq(sim_transport_stats(0).failovers, 0);
	sim_job_close();
}

Test(failover, a_restart_is_noticed_on_the_second_rail)
{
	open_hosts(1, 2, 2, 0);
	sim_start_all(NULL);
	slowest_exchange_ns(8, 2);
	sim_run_for(TERN_SECOND);
	cut(0, TERN_NEVER);
	sim_process_crash(sim_at(1));
	sim_start(1, NULL);
	sim_run_for(TERN_SECOND);
	cr_assert_lt(sim_move(0, 1, 8, 1), 4 * PAUSE_MAX_NS);
	sim_close();
}
