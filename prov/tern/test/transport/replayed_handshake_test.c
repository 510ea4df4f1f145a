/* What someone on the path can do with genuine packets that they kept, and with forged hints. */
#include <criterion/criterion.h>

#include "sim/adversary.h"
#include "sim/script.h"
#include "transport/offer.h"

#define KEPT_MAX 256
#define MANY (TERN_PEER_OFFERS_MAX + 4)
#define TIMEOUT_NS (4 * TERN_SECOND)
#define OFFER_LIFE_NS (TIMEOUT_NS + 2 * TERN_PROBE_MAX_NS)

struct recording {
	struct sim_datagram *datagrams[KEPT_MAX];
	size_t count;
};

static struct recording requests, others;
static uint8_t responders_secret[TERN_PUBLIC_KEY_SIZE];

static void keep(struct recording *recording, const struct sim_datagram *datagram)
{
	if (recording->count < KEPT_MAX)
		recording->datagrams[recording->count++] = sim_datagram_copy(datagram);
}

static void forget(void)
{
	while (requests.count)
		sim_free(requests.datagrams[--requests.count]);
	while (others.count)
		sim_free(others.datagrams[--others.count]);
}

TestSuite(replayed_handshake, .timeout = 300, .fini = forget);

static void replay(const struct recording *recording)
{
	for (size_t i = 0; i < recording->count; i++)
		sim_network_forge(sim_datagram_copy(recording->datagrams[i]));
}

static void start(uint32_t index)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = "the key of this job";
	config.peer_timeout_ns = TIMEOUT_NS;
	sim_start(index, &config);
}

static void open_hosts(uint32_t count)
{
	forget();
	sim_open(1, count);
	for (uint32_t i = 0; i < count; i++)
		start(i);
}

static void restart_host_0(void)
{
	sim_process_crash(sim_at(0));
	start(0);
}

static bool is(const struct sim_datagram *datagram, uint8_t type)
{
	return datagram->data[1] == type;
}

static bool keep_one_request(struct sim_datagram *datagram)
{
	if (is(datagram, TERN_PKT_REQUEST)) {
		keep(&requests, datagram);
		sim_network.tap = NULL;
	}
	return true;
}

/* Each is of another attempt by host 0, of which the callee hears nothing. */
static void record_requests(uint32_t to, int count)
{
	while (count--) {
		sim_partition(sim_host(to), TIMEOUT_NS + TERN_SECOND, true, false);
		sim_network.tap = keep_one_request;
		cr_assert_eq(sim_await(sim_offer(0, to, 8)), FI_ETIMEDOUT);
		sim_run_for(2 * TERN_SECOND);
	}
}

static const struct tern_offer *offers_to_host_0(void)
{
	const struct tern_conn *conn =
		tern_conn_find(&sim_at(1)->transport->conns, &sim_host(0)->addr);

	return conn ? conn->offers : NULL;
}

static void note_secret(void)
{
	const struct tern_offer *offer = offers_to_host_0();

	SIM_CHECK(offer, "there is no offer");
	memcpy(responders_secret, offer->ephemeral.secret, sizeof(responders_secret));
}

/* They arrive after the real request, and before its CONFIRM. */
static bool replay_on_response(struct sim_datagram *datagram)
{
	if (is(datagram, TERN_PKT_RESPONSE)) {
		note_secret();
		replay(&requests);
		sim_network.tap = NULL;
	}
	return true;
}

static void connect_amid_replays(void)
{
	sim_network.tap = replay_on_response;
	sim_expect(1, 8);
	cr_assert_eq(sim_await(sim_offer(0, 1, 8)), 0);
	cr_assert_eq(sim_transport_stats(1).connects, 1);
}

Test(replayed_handshake, a_request_to_another_member_earns_no_offer)
{
	open_hosts(3);
	record_requests(2, MANY);
	for (size_t i = 0; i < requests.count; i++)
		requests.datagrams[i]->to = sim_host(1);
	replay(&requests);
	sim_run_for(TERN_MS);
	cr_assert_eq(sim_at(1)->transport->offer_count, 0);
	connect_amid_replays();
	sim_close();
}

Test(replayed_handshake, older_requests_do_not_evict_the_real_one)
{
	for (int variant = 0; variant < 4; variant++) {
		open_hosts(2);
		record_requests(1, MANY);
		if (variant & 1)
			restart_host_0();
		for (size_t i = 0; variant & 2 && i < requests.count; i++) {
			sim_network_forge(sim_datagram_copy(requests.datagrams[i]));
			sim_run_for(TERN_MS);
			cr_assert_eq(sim_at(1)->transport->offer_count,
				     tern_min(i + 1, TERN_PEER_OFFERS_MAX));
		}
		connect_amid_replays();
		sim_close();
	}
}

Test(replayed_handshake, a_full_table_of_offers_only_delays_a_new_peer)
{
	const uint32_t names = TERN_OFFERS_MAX / TERN_PEER_OFFERS_MAX;
	struct sim_process_config config = sim_process_defaults();
	struct sim_op *send;

	config.peer_timeout_ns = TIMEOUT_NS;
	sim_open(1, 2 + names);
	sim_start(0, NULL);
	sim_start(1, &config);
	for (uint32_t i = 0; i < TERN_OFFERS_MAX + names; i++) {
		struct sim_host *from = sim_host(2 + i % names);
		struct sim_datagram *request =
			sim_datagram_noise(from, sim_host(1), TERN_HELLO_SIZE);
		struct tern_hello hello = { .id = (uint64_t)(i + 1) << TERN_SLOT_BITS,
					    .max_datagram = TERN_DATAGRAM_MIN,
					    .name = { from->addr.bytes, SIM_NAME_LEN } };

		tern_wire_put_prefix(request->data, TERN_PKT_REQUEST, request->len, hello.id);
		tern_wire_put_hello(request->data, &hello);
		sim_network_forge(request);
		sim_run_for(10 * TERN_US);
	}
	cr_assert_eq(sim_at(1)->transport->offer_count, TERN_OFFERS_MAX);
	sim_expect(1, 8);
	send = sim_offer(0, 1, 8);
	sim_run_for(TIMEOUT_NS);
	cr_assert_not(sim_op_ended(send));
	cr_assert_eq(sim_await(send), 0);
	sim_close();
}

static bool withhold_all_but_hellos(struct sim_datagram *datagram)
{
	if (is(datagram, TERN_PKT_RESPONSE))
		return true;
	if (is(datagram, TERN_PKT_REQUEST))
		keep(&requests, datagram);
	else if (!is(datagram, TERN_PKT_QUERY))
		keep(&others, datagram);
	return is(datagram, TERN_PKT_REQUEST);
}

/* Host 0 believes that it has connected, and fails. */
static struct sim_op *begin_withheld_attempt(void)
{
	struct sim_op *send;

	sim_history_outage(sim_host(1), TIMEOUT_NS);
	sim_network.tap = withhold_all_but_hellos;
	send = sim_offer(0, 1, 8);
	sim_run_for(TERN_MS);
	return send;
}

Test(replayed_handshake, a_withheld_confirm_fits_no_later_offer)
{
	for (uint64_t reconnects = 0; reconnects < 2; reconnects++) {
		struct sim_op *send;

		open_hosts(2);
		record_requests(1, 1);
		restart_host_0();
		send = begin_withheld_attempt();
		/* The predecessor's offer shares the id, and outlasts the real one. */
		sim_run_for(TIMEOUT_NS / 2);
		sim_network_forge(sim_datagram_copy(requests.datagrams[0]));
		cr_assert_eq(sim_await(send), FI_ETIMEDOUT);
		sim_run_for(OFFER_LIFE_NS - TIMEOUT_NS + TERN_SECOND);
		cr_assert_eq(sim_at(1)->transport->offer_count, 1);
		sim_network.tap = NULL;
		if (reconnects)
			connect_amid_replays();
		else
			replay(&requests);
		sim_run_for(TERN_MS);
		replay(&others);
		sim_run_for(TERN_MS);
		cr_assert_eq(sim_transport_stats(1).connects, reconnects);
		cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 0);
		sim_close();
	}
}

Test(replayed_handshake, handshakes_may_cross_while_an_offer_under_their_id_expires)
{
	const uint64_t delay_ns = 20 * TERN_MS;

	for (uint64_t step = 0; step < 32; step++) {
		struct sim_op *sends[2];

		open_hosts(2);
		record_requests(1, 1);
		restart_host_0();
		replay(&requests);
		sim_network.delay_ns = delay_ns;
		sim_run_for(OFFER_LIFE_NS - step / 2 * delay_ns / 4);
		for (uint32_t i = 0; i < 2; i++) {
			uint32_t from = (step + i) % 2;

			sim_expect(!from, 8);
			sends[i] = sim_offer(from, !from, 8);
			sim_run_for(delay_ns / 2);
		}
		cr_assert(!sim_await(sends[0]) && !sim_await(sends[1]));
		cr_assert_eq(sim_transport_stats(1).connects, 1);
		sim_close();
	}
}

static bool keep_queries(struct sim_datagram *datagram)
{
	if (is(datagram, TERN_PKT_QUERY))
		keep(&others, datagram);
	return true;
}

/* As host 1 would answer it, if it had no connection. */
static void answer_gone(const struct sim_datagram *asked)
{
	const struct tern_transport *transport = sim_at(1)->transport;
	struct sim_datagram *gone = sim_datagram_noise(asked->to, asked->from, TERN_GONE_SIZE);
	struct tern_reset reset = { .incarnation = transport->incarnation,
				    .name = { asked->to->addr.bytes, SIM_NAME_LEN } };
	struct tern_auth_context proof = { .prover_incarnation = transport->incarnation };
	struct tern_query query;
	uint64_t id;

	cr_assert(tern_wire_get_query(asked->data, asked->len, &query));
	cr_assert(tern_wire_get_quoted_id(asked->data, asked->len, &id));
	proof.verifier_id = query.nonce;
	tern_wire_put_prefix(gone->data, TERN_PKT_GONE, gone->len, id);
	tern_wire_put_reset(gone->data, &reset);
	tern_auth_sign(&transport->auth, &proof, gone->data, gone->len - TERN_MAC_SIZE);
	sim_network_forge(gone);
}

Test(replayed_handshake, gone_counts_only_until_the_peer_is_heard_again)
{
	for (int heard = 0; heard < 2; heard++) {
		struct sim_op *send;

		open_hosts(2);
		sim_move(0, 1, 8, 1);
		sim_expect(1, 8);
		sim_process_pause(sim_at(1), TIMEOUT_NS / 2);
		sim_network.tap = keep_queries;
		send = sim_offer(0, 1, 8);
		sim_run_for(TERN_SECOND);
		if (heard)
			cr_assert_eq(sim_await(send), 0);
		cr_assert_gt(others.count, 0);
		answer_gone(others.datagrams[0]);
		sim_run_for(TERN_MS);
		cr_assert_eq(sim_transport_stats(0).deaths, !heard);
		sim_close();
	}
}

static void expect_secret_gone_after_replays(uint64_t duration_ns)
{
	for (uint64_t until_ns = sim_now_ns + duration_ns; sim_now_ns <= until_ns;) {
		replay(&requests);
		sim_run_for(TERN_SECOND / 2);
	}
	for (const struct tern_offer *offer = offers_to_host_0(); offer; offer = offer->older)
		cr_assert_arr_neq(offer->ephemeral.secret, responders_secret,
				  sizeof(responders_secret));
}

Test(replayed_handshake, replays_do_not_keep_the_x25519_secret_of_a_connection)
{
	for (int restarts = 0; restarts < 2; restarts++) {
		open_hosts(2);
		record_requests(1, 1);
		if (restarts)
			restart_host_0();
		connect_amid_replays();
		expect_secret_gone_after_replays(OFFER_LIFE_NS);
		sim_close();
	}
}

Test(replayed_handshake, nor_that_of_one_which_only_the_requester_made)
{
	open_hosts(2);
	begin_withheld_attempt();
	note_secret();
	expect_secret_gone_after_replays(2 * OFFER_LIFE_NS);
	sim_close();
}

static bool keep_host_0s(struct sim_datagram *datagram)
{
	if (datagram->from == sim_host(0) && datagram->data[1] & TERN_PKT_SEALED)
		keep(&requests, datagram);
	return keep_queries(datagram);
}

static void forge_hints(void)
{
	for (int i = 0; i < 200; i++) {
		sim_adversary_attack(requests.datagrams[0],
				     i % 2 ? SIM_FORGE_ICMP : SIM_FORGE_RESET);
		sim_run_for(TERN_MS);
	}
}

Test(replayed_handshake, forged_hints_wake_no_idle_connection_and_draw_few_queries)
{
	uint64_t sent;

	open_hosts(2);
	sim_network.tap = keep_host_0s;
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_SECOND);
	sent = sim_network.sent;
	forge_hints();
	cr_expect_eq(sim_network.sent, sent);
	cr_expect_eq(sim_transport_stats(0).active_peers, 0);

	sim_job_start_stream(sim_at(0), sim_at(1), 8, 1);
	forge_hints();
	cr_assert_eq(others.count, 1);
	sim_job_close();
}
