/* NATs and firewalls, and addresses that are not the peer's. */
#include <criterion/criterion.h>

#include "sim/impostor.h"
#include "transport/wire.h"

#define NAT_PORT 100

TestSuite(addresses, .timeout = 300);

Test(addresses, a_connection_follows_a_nats_rebinding)
{
	struct sim_op *send, *receive;

	sim_open_running(2);
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_SECOND);
	sim_host(0)->mapping = NAT_PORT;
	cr_assert_lt(sim_move(0, 1, 8, 1), 50 * TERN_MS);
	sim_run_for(TERN_SECOND);
	cr_assert_lt(sim_move(1, 0, 8, 1), TERN_MS, "an idle connection remembers");

	sim_move_partly(0, 1, &send, &receive);
	sim_host(0)->mapping++;
	cr_assert_eq(sim_await(send), 0);
	cr_assert_eq(sim_transport_stats(1).rebindings, 2);
	cr_assert_eq(sim_transport_stats(1).connects, 1);
	sim_close();
}

static uint64_t bytes_from_third, bytes_to_third;
static bool third_relays;

static void pass_on(const struct sim_datagram *datagram, uint32_t from, uint32_t to)
{
	sim_network_forge(
		sim_datagram_new(sim_host(from), sim_host(to), datagram->data, datagram->len));
}

/* Host 2 repeats all that 0 sends to 1, and may pass on to 0 what it gets in return. */
static bool copy_to_third(struct sim_datagram *datagram)
{
	if (datagram->from == sim_host(0)) {
		bytes_from_third += datagram->len;
		pass_on(datagram, 2, 1);
	} else if (datagram->to == sim_host(2)) {
		cr_assert_eq(datagram->data[1], TERN_PKT_CHALLENGE);
		bytes_to_third += datagram->len;
		if (third_relays)
			pass_on(datagram, 1, 0);
	}
	return true;
}

Test(addresses, copies_from_another_address_redirect_nothing)
{
	for (int relays = 0; relays < 2; relays++) {
		sim_open(1, 3);
		sim_start(0, NULL);
		sim_start(1, NULL);
		sim_move(0, 1, 8, 1);
		third_relays = relays;
		bytes_from_third = bytes_to_third = 0;
		sim_network.tap = copy_to_third;
		for (int i = 0; i < 20; i++) {
			sim_move(1, 0, 256 * SIM_KIB, 1);
			sim_run_for(30 * TERN_MS);
		}
		cr_assert_eq(sim_transport_stats(1).rebindings, 0);
		cr_assert(bytes_to_third && bytes_to_third < bytes_from_third);
		sim_close();
	}
}

/* Rewrites the rails that host 0 lists, so that its second is host 2's. */
static bool name_third_as_rail(struct sim_datagram *datagram)
{
	struct tern_addr ours = sim_address(sim_host(0), 1, 0),
			 theirs = sim_address(sim_host(2), 1, 0);
	uint8_t *listed = memmem(datagram->data, datagram->len, ours.bytes, SIM_NAME_LEN);

	if (listed && datagram->data[1] >= TERN_PKT_CHALLENGE)
		memcpy(listed, theirs.bytes, SIM_NAME_LEN);
	if (datagram->to == sim_host(2)) {
		cr_assert_geq(datagram->data[1], TERN_PKT_CHALLENGE);
		bytes_to_third += datagram->len;
	}
	return true;
}

Test(addresses, a_third_party_that_is_named_as_a_rail_gets_no_data)
{
	sim_open(1, 3);
	for (uint32_t i = 0; i < 3; i++)
		sim_host(i)->rail_count = 2;
	sim_start(0, NULL);
	sim_start(1, NULL);
	sim_network.tap = name_third_as_rail;
	for (int i = 0; i < 30; i++) {
		sim_move(1, 0, SIM_MIB, 1);
		sim_run_for(30 * TERN_MS);
	}
	cr_assert(bytes_to_third && bytes_to_third < 4 * SIM_KIB, "%" PRIu64, bytes_to_third);
	sim_close();
}

static uint64_t datagrams_to_third;

static bool count_to_third(struct sim_datagram *datagram)
{
	datagrams_to_third += datagram->to_rail == 1;
	return false;
}

#define CONTROL_LEN (TERN_CONTROL_SIZE - TERN_HEADER_SIZE)

static void send_ack(uint8_t label)
{
	const uint8_t body[CONTROL_LEN] = { 0 };
	struct tern_header header = sim_impostor_header();

	header.flags = label << TERN_HDR_LABEL_SHIFT;
	sim_impostor_send(TERN_PKT_ACK, &header, body, sizeof(body));
}

static void send_two_rails(uint8_t label)
{
	uint8_t body[CONTROL_LEN + TERN_CHALLENGE_MAX] = { 0 };
	struct tern_header header = sim_impostor_header();
	struct tern_challenge list = { .rail_count = 2 };
	struct tern_addr names[2];

	for (uint8_t i = 0; i < 2; i++) {
		names[i] = sim_address(sim_host(1), i, 0);
		list.rails[i] = (struct tern_named_rail){ { names[i].bytes, SIM_NAME_LEN },
							  0,
							  TERN_DATAGRAM_MIN };
	}
	header.flags = label << TERN_HDR_LABEL_SHIFT;
	sim_impostor_send(TERN_PKT_ANSWER, &header, body,
			  CONTROL_LEN + tern_wire_put_challenge(body + CONTROL_LEN, &list));
}

static void open_with_unproven_rail(void)
{
	sim_impostor_open();
	sim_network.tap = count_to_third;
	/* A connection that is still new would go idle, and forget the list. */
	while (tern_conn_is_new(sim_impostor_conn()))
		send_ack(0);
	send_two_rails(0);
}

Test(addresses, a_packet_earns_an_unproven_rail_one_challenge)
{
	open_with_unproven_rail();
	for (uint64_t sent = 1; sent <= 8; sent++) {
		send_ack(TERN_LABEL(1, sent / 2));
		sim_run_for(20 * TERN_MS);
		cr_assert_eq(datagrams_to_third, sent, "%" PRIu64, datagrams_to_third);
	}
	send_two_rails(TERN_LABEL(1, 9));
	sim_run_for(20 * TERN_MS);
	cr_assert_eq(datagrams_to_third, 8, "an answer earns none");
	sim_close();
}

Test(addresses, an_unproven_rail_that_the_peer_uses_is_challenged_again_soon)
{
	open_with_unproven_rail();
	for (uint64_t sent = 1; sent <= 12; sent++) {
		send_ack(TERN_LABEL(1, 0));
		sim_run_for(20 * TERN_MS);
		cr_assert_eq(datagrams_to_third, sent, "%" PRIu64, datagrams_to_third);
	}
	sim_close();
}

static uint64_t datagrams_in_a_minute(void)
{
	uint64_t sent;

	sim_run_for(TERN_SECOND);
	sent = sim_network.sent;
	sim_run_for(60 * TERN_SECOND);
	return sim_network.sent - sent;
}

static void connect_to(const struct sim_process_config *server)
{
	sim_open(1, 2);
	sim_start(0, NULL);
	sim_start(1, server);
	sim_move(0, 1, 8, 1);
}

Test(addresses, peers_that_know_each_other_stay_silent)
{
	connect_to(NULL);
	cr_assert_eq(datagrams_in_a_minute(), 0);
	sim_close();
}

Test(addresses, a_mere_caller_is_pinged_until_the_connection_retires)
{
	struct sim_process_config config = sim_process_defaults();

	config.knows_nobody = true;
	connect_to(&config);
	cr_assert_eq(datagrams_in_a_minute(), 2 * 6);
	sim_run_for(2 * config.idle_timeout_ns);
	cr_assert_eq(sim_transport_stats(0).peers, 0);
	cr_assert_eq(datagrams_in_a_minute(), 0);
	sim_close();
}

Test(addresses, a_peer_that_leaves_keepalives_unanswered_is_not_dead)
{
	struct sim_process_config config = sim_process_defaults();

	config.keepalive_to_all = true;
	connect_to(&config);
	sim_run_for(TERN_SECOND);
	sim_process_pause(sim_at(0), 200 * TERN_SECOND);
	cr_assert_eq(datagrams_in_a_minute(), 6);
	sim_run_for(200 * TERN_SECOND);
	cr_assert_eq(sim_at(1)->deaths, 0);
	sim_close();
}
