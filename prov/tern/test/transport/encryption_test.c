/* Encrypted connections: who gets one, and what someone on the path can do to it. */
#include <criterion/criterion.h>

#include "sim/adversary.h"
#include "sim/script.h"
#include "transport/seal.h"

#define RECORDED_MAX 256
#define NAT_PORT 100
#define CHACHA (1 << TERN_CIPHER_CHACHA20_POLY1305)

TestSuite(encryption, .timeout = 300);

static struct sim_datagram *recorded[RECORDED_MAX];
static size_t recorded_count;

static bool record(struct sim_datagram *datagram)
{
	if (recorded_count < RECORDED_MAX)
		recorded[recorded_count++] = sim_datagram_copy(datagram);
	return true;
}

static void forget_recording(void)
{
	while (recorded_count)
		sim_free(recorded[--recorded_count]);
}

static struct sim_process_config keyed(void)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = "the key of this job";
	return config;
}

static void start(uint32_t index, uint8_t ciphers, bool must_encrypt)
{
	struct sim_process_config config = keyed();

	config.ciphers = ciphers;
	config.must_encrypt = must_encrypt;
	sim_start(index, &config);
}

static void open_encrypted(uint32_t host_count)
{
	struct sim_process_config config = keyed();

	sim_open(1, host_count);
	sim_start_all(&config);
}

static struct tern_session *session_of(uint32_t at, uint32_t peer)
{
	const struct tern_conn_table *conns = &sim_at(at)->transport->conns;

	return tern_conn_session(conns, tern_conn_find(conns, &sim_host(peer)->addr));
}

static void expect_undisturbed(void)
{
	for (uint32_t i = 0; i < 2; i++) {
		cr_assert_eq(sim_transport_stats(i).connects, 1);
		cr_assert_eq(sim_transport_stats(i).deaths, 0);
		cr_assert_eq(sim_process_stats(sim_at(i)).unexpected_msgs, 0);
		cr_assert_neq(sim_peer_stats(i, !i).cipher, TERN_CIPHER_NONE);
	}
}

Test(encryption, the_best_cipher_of_both_ends_is_chosen_or_else_none)
{
	const uint8_t best = sim_cipher(TERN_CIPHER_AES_256_GCM) ? TERN_CIPHER_AES_256_GCM
								 : TERN_CIPHER_CHACHA20_POLY1305;
	const uint8_t cases[][3] = {
		{ SIM_ALL_CIPHERS, SIM_ALL_CIPHERS, best },
		{ SIM_ALL_CIPHERS, CHACHA, TERN_CIPHER_CHACHA20_POLY1305 },
		{ CHACHA, SIM_ALL_CIPHERS, TERN_CIPHER_CHACHA20_POLY1305 },
		{ SIM_ALL_CIPHERS, 0, TERN_CIPHER_NONE },
		{ 0, SIM_ALL_CIPHERS, TERN_CIPHER_NONE },
	};

	for (size_t i = 0; i < TERN_COUNT_OF(cases); i++) {
		sim_open(1, 2);
		start(0, cases[i][0], false);
		start(1, cases[i][1], false);
		sim_move(0, 1, 100 * SIM_KIB, 2);
		cr_assert_eq(sim_peer_stats(0, 1).cipher, cases[i][2]);
		cr_assert_eq(sim_peer_stats(1, 0).cipher, cases[i][2]);
		sim_close();
	}
}

Test(encryption, an_endpoint_that_must_encrypt_never_falls_back)
{
	static const enum tern_cause_kind causes[] = { TERN_CAUSE_PEER_CANNOT_ENCRYPT,
						       TERN_CAUSE_PEER_MUST_ENCRYPT };

	sim_open(1, 2);
	start(0, SIM_ALL_CIPHERS, true);
	start(1, 0, false);
	for (uint32_t i = 0; i < 2; i++) {
		struct sim_op *send = sim_offer(i, !i, 8);

		cr_assert_eq(sim_await(send), FI_EACCES);
		cr_assert_eq(send->cause.kind, causes[i]);
	}
	cr_assert_eq(sim_transport_stats(0).connects + sim_transport_stats(1).connects, 0);
	sim_close();
}

Test(encryption, crossed_handshakes_agree_whichever_packets_are_lost)
{
	struct sim_process_config config = keyed();

	for (uint64_t seed = 0; seed < 100; seed++) {
		sim_open(seed, 2);
		sim_start_all(&config);
		sim_network.loss = seed ? 0.4 : 0;
		sim_expect(0, 8);
		sim_expect(1, 8);

		struct sim_op *sends[] = { sim_offer(0, 1, 8), sim_offer(1, 0, 8) };

		cr_assert(!sim_await(sends[0]) && !sim_await(sends[1]));
		expect_undisturbed();
		cr_assert_eq(sim_cipher_keys_used(), 2, "one for each direction");
		sim_close();
	}
}

Test(encryption, an_endpoint_talks_to_itself)
{
	open_encrypted(1);
	sim_move(0, 0, SIM_MIB, 2);
	cr_assert_neq(sim_peer_stats(0, 0).cipher, TERN_CIPHER_NONE);
	sim_close();
}

static bool expect_no_payload(struct sim_datagram *datagram)
{
	const struct sim_message *message = sim_messages_to(sim_host(1));

	cr_assert_null(memmem(datagram->data, datagram->len, message->op.buffer.iov->iov_base, 8));
	return true;
}

Test(encryption, no_payload_shows)
{
	open_encrypted(2);
	sim_expect(1, 100);

	struct sim_op *send = sim_offer(0, 1, 100);

	sim_network.tap = expect_no_payload;
	cr_assert_eq(sim_await(send), 0);
	sim_close();
}

/* Every single change arrives ahead of the packet itself. */
static bool alter_each_byte(struct sim_datagram *datagram)
{
	if (datagram->data[1] == TERN_PKT_RESET || datagram->data[1] == TERN_PKT_REFUSE ||
	    datagram->data[1] == TERN_PKT_QUERY || datagram->data[1] == TERN_PKT_GONE)
		return true;
	for (uint32_t i = 0; i < datagram->len; i++) {
		for (int bit = 0; bit < 8; bit += 7) {
			struct sim_datagram *copy = sim_datagram_copy(datagram);

			copy->data[i] ^= 1 << bit;
			sim_network_forge(copy);
		}
	}
	return true;
}

Test(encryption, changing_any_byte_delivers_nothing_and_fails_nothing)
{
	struct sim_process_config config = keyed();

	sim_open(1, 2);
	sim_host(0)->rx_capacity_bytes = sim_host(1)->rx_capacity_bytes = 64 * SIM_MIB;
	sim_start_all(&config);
	sim_network.tap = alter_each_byte;
	sim_move(0, 1, 100, 1);
	sim_move(1, 0, 3000, 1);
	sim_run_for(2 * TERN_SECOND);
	expect_undisturbed();
	for (uint32_t i = 0; i < 2; i++) {
		cr_assert_gt(sim_transport_stats(i).drops[TERN_DROP_AUTH], 300);
		cr_assert_eq(sim_transport_stats(i).traffic.rx_pkts,
			     sim_transport_stats(!i).traffic.tx_pkts);
	}
	sim_close();
}

static void replay_all(void)
{
	for (size_t i = 0; i < recorded_count; i++) {
		sim_network_forge(sim_datagram_copy(recorded[i]));
		sim_adversary_attack(recorded[i], SIM_REFLECT);
	}
	sim_run_for(TERN_MS);
}

Test(encryption, no_packet_is_taken_twice_by_an_active_or_idle_peer, .fini = forget_recording)
{
	open_encrypted(2);
	sim_network.tap = record;
	sim_move(0, 1, 100 * SIM_KIB, 1);
	sim_move(1, 0, 8, 1);
	sim_run_for(TERN_MS);
	sim_network.tap = NULL;
	for (uint64_t active = 1; active <= 1; active--) {
		uint64_t taken = sim_transport_stats(0).traffic.rx_pkts +
				 sim_transport_stats(1).traffic.rx_pkts;

		replay_all();
		cr_assert_eq(sim_transport_stats(0).traffic.rx_pkts +
				     sim_transport_stats(1).traffic.rx_pkts,
			     taken);
		cr_assert_eq(sim_transport_stats(1).active_peers, active);
		sim_run_for(5 * TERN_SECOND);
	}
	sim_move(0, 1, 8, 1);
	expect_undisturbed();
	sim_close();
}

static enum sim_attack attack;

static bool attack_host_0s(struct sim_datagram *datagram)
{
	/* A forged reset earns a query, and answering each would never end. */
	if (datagram->from == sim_host(0) && sim_chance(0.7))
		sim_adversary_attack(datagram, attack);
	return true;
}

Test(encryption, no_attack_ends_the_connection_to_a_peer_that_is_only_slow)
{
	for (attack = 0; attack < SIM_ATTACKS; attack++) {
		open_encrypted(3);
		sim_network.tap = attack_host_0s;
		sim_move(0, 1, 8, 1);
		sim_expect(1, 8);
		sim_process_pause(sim_at(1), 20 * TERN_SECOND);
		cr_assert_eq(sim_await(sim_offer(0, 1, 8)), 0, "attack %d", attack);
		sim_move(1, 0, 100 * SIM_KIB, 1);
		cr_assert_gt(sim_adversary.attacks, 10);
		expect_undisturbed();
		cr_assert_eq(sim_transport_stats(2).connects, 0);
		sim_close();
	}
}

/* What 0 sends to 1 goes to 2, and 2's answers seem to be 1's. */
static bool swap_in_third(struct sim_datagram *datagram)
{
	if (datagram->to == sim_host(1))
		datagram->to = sim_host(2);
	else if (datagram->from == sim_host(2))
		datagram->from = sim_host(1);
	return true;
}

Test(encryption, another_member_of_the_job_cannot_be_put_in_a_peers_place)
{
	for (int connected = 0; connected < 2; connected++) {
		open_encrypted(3);
		if (connected)
			sim_move(0, 1, 8, 1);
		sim_network.tap = swap_in_third;

		struct sim_op *send = sim_offer(0, 1, 8);

		sim_run_for(connected ? 10 * TERN_SECOND : 900 * TERN_MS);
		cr_assert_not(sim_op_ended(send));
		cr_assert_eq(sim_transport_stats(2).connects, 0);
		sim_network.tap = NULL;
		sim_expect(1, 8);
		cr_assert_eq(sim_await(send), 0);
		expect_undisturbed();
		sim_close();
	}
}

Test(encryption, a_signed_answer_to_someone_elses_query_ends_nothing, .fini = forget_recording)
{
	struct sim_datagram *query;

	open_encrypted(2);
	sim_move(0, 1, 8, 1);
	sim_process_crash(sim_at(1));
	sim_network.tap = record;
	sim_offer(0, 1, 8);
	sim_run_for(TERN_SECOND);
	while (recorded[recorded_count - 1]->data[1] != TERN_PKT_QUERY)
		sim_free(recorded[--recorded_count]);
	query = sim_datagram_copy(recorded[recorded_count - 1]);
	query->data[TERN_PREFIX_SIZE + 1] ^= 1;
	sim_partition(sim_host(0), TERN_SECOND, false, true);
	start(1, SIM_ALL_CIPHERS, false);
	sim_network_forge(query);
	sim_run_for(900 * TERN_MS);
	cr_assert_eq(sim_transport_stats(0).drops[TERN_DROP_AUTH], 1);
	cr_assert_eq(sim_transport_stats(0).deaths, 0);
	sim_close();
}

Test(encryption, a_restart_is_noticed_within_two_seconds)
{
	struct sim_process_config config = keyed();

	for (int variant = 0; variant < 4; variant++) {
		config.link.hides_sender = variant & 1;
		config.link.has_ports = !config.link.hides_sender;
		sim_open(1, 2);
		sim_network.reports_closed_ports = true;
		sim_start_all(&config);
		sim_move(0, 1, 8, 1);
		sim_process_crash(sim_at(1));

		struct sim_op *send = sim_offer(0, 1, 8);

		sim_run_for(variant & 2 ? 10 * TERN_SECOND : TERN_MS);
		cr_assert_not(sim_op_ended(send), "a closed port is only a hint");
		sim_start(1, &config);
		sim_run_for(2 * TERN_SECOND);
		cr_assert(sim_op_ended(send));
		cr_assert_eq(send->cause.kind, TERN_CAUSE_RESTARTED);
		sim_move(0, 1, 8, 1);
		sim_close();
	}
}

Test(encryption, a_job_key_works_from_behind_a_nat)
{
	for (uint64_t delay_ns = 10 * TERN_US; delay_ns <= 100 * TERN_MS; delay_ns *= 100) {
		open_encrypted(2);
		sim_network.delay_ns = delay_ns;
		sim_host(0)->mapping = NAT_PORT;
		cr_assert_lt(sim_move(0, 1, 8, 1), 50 * TERN_MS + 30 * delay_ns);
		sim_move(1, 0, SIM_MIB, 1);
		sim_run_for(5 * TERN_SECOND);
		sim_host(0)->mapping++;
		sim_move(0, 1, 8, 1);
		sim_move(1, 0, 8, 1);
		expect_undisturbed();
		sim_close();
	}
}

Test(encryption, keys_change_in_flight_under_reordering)
{
	open_encrypted(2);
	sim_move(0, 1, 8, 1);
	sim_network.reordering = 0.3;
	for (uint64_t epoch = 1; epoch <= 10; epoch++) {
		session_of(0, 1)->tx_counter = tern_max(session_of(0, 1)->tx_counter,
							(epoch << TERN_KEY_EPOCH_SHIFT) - 100);
		sim_move(0, 1, 512 * SIM_KIB, 1);
	}
	cr_assert_geq(sim_cipher_keys_used(), 12);
	cr_assert_eq(sim_transport_stats(1).drops[TERN_DROP_AUTH], 0);
	expect_undisturbed();
	sim_close();
}

Test(encryption, a_connection_ends_at_the_ciphers_limit_on_forgeries, .fini = forget_recording)
{
	open_encrypted(2);
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_MS);
	sim_network.tap = record;
	sim_move(0, 1, 8, 1);
	session_of(1, 0)->forgeries = TERN_FORGERIES_MAX - 2;
	recorded[0]->data[recorded[0]->len - TERN_CIPHER_TAG_SIZE - 1]++;
	for (uint64_t deaths = 0; deaths < 2; deaths++) {
		sim_network_forge(sim_datagram_copy(recorded[0]));
		sim_run_for(TERN_MS);
		cr_assert_eq(sim_transport_stats(1).deaths, deaths);
	}
	sim_close();
}

Test(encryption, sealed_packets_fit_through_loss_and_a_shrinking_path)
{
	struct sim_process_config config = keyed();
	struct sim_op *send, *receive;

	sim_open(1, 2);
	sim_host(0)->max_datagram = sim_host(1)->max_datagram = TERN_DATAGRAM_MAX;
	sim_start_all(&config);
	sim_move_partly(0, 1, &send, &receive);
	cr_assert_eq(sim_peer_stats(0, 1).datagram_size, TERN_DATAGRAM_MAX);
	sim_host(1)->path_mtu = TERN_DATAGRAM_MIN;
	sim_network.loss = 0.02;
	cr_assert_eq(sim_await(send), 0);
	sim_move(0, 1, 100, 200);
	for (int i = 0; i < 2; i++)
		cr_assert_eq(sim_transport_stats(i).drops[TERN_DROP_MALFORMED] +
				     sim_transport_stats(i).drops[TERN_DROP_AUTH],
			     0);
	cr_assert_eq(sim_peer_stats(0, 1).datagram_size, TERN_DATAGRAM_MIN);
	sim_close();
}

Test(encryption, an_idle_peer_takes_at_most_320_bytes)
{
	const uint32_t peers = 2000;
	size_t bytes;

	open_encrypted(1 + peers);
	for (uint32_t i = 1; i <= peers; i++)
		sim_move(0, i, 8, 1);
	sim_run_for(5 * TERN_SECOND);
	for (uint32_t i = 1; i <= peers; i++)
		sim_process_crash(sim_at(i));
	bytes = sim_memory.bytes;
	sim_process_crash(sim_at(0));
	start(0, SIM_ALL_CIPHERS, false);
	bytes = (bytes - sim_memory.bytes) / peers;
	cr_assert_leq(bytes, 320, "%zu bytes", bytes);
	sim_close();
}
