/* Peers that come late, die, return, or are only slow. */
#include <criterion/criterion.h>

#include "sim/script.h"
#include "transport/wire.h"

#define TIMEOUT_NS (60 * TERN_SECOND)

TestSuite(peers, .timeout = 300);

static void expect_failure(const struct sim_op *op, enum tern_cause_kind kind, uint64_t by_ns)
{
	sim_await(op);
	cr_assert_eq(op->outcome, SIM_FAILED);
	cr_assert_eq(op->cause.kind, kind, "cause %u", op->cause.kind);
	cr_assert_leq(op->ended_ns, by_ns, "at %" PRIu64, op->ended_ns);
}

Test(peers, both_sides_may_send_first_at_once)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		sim_open(seed, 2);
		sim_start_all(NULL);
		sim_network.loss = sim_network.reordering = sim_network.duplication = 0.2;
		sim_offer(0, 1, 8);
		sim_run_for(sim_below(3 * sim_network.delay_ns));
		sim_offer(1, 0, 8);
		sim_drain();
		cr_assert_eq(sim_transport_stats(0).connects, 1);
		cr_assert_eq(sim_transport_stats(1).connects, 1);
		sim_close();
	}
}

Test(peers, a_client_may_start_before_its_server)
{
	sim_open(1, 2);
	sim_network.reports_closed_ports = true;
	sim_start(0, NULL);

	struct sim_op *send = sim_offer(0, 1, 8);

	sim_run_for(50 * TERN_SECOND);
	sim_start(1, NULL);
	sim_run_for(TERN_SECOND);
	cr_assert_eq(send->outcome, SIM_SUCCEEDED);
	sim_close();
}

Test(peers, a_port_that_stays_closed_is_named_and_harms_no_other_peer)
{
	sim_open(1, 3);
	sim_network.reports_closed_ports = true;
	sim_start(0, NULL);
	sim_start(1, NULL);

	struct sim_op *send = sim_offer(0, 2, 8);

	sim_move(0, 1, SIM_MIB, 4);
	expect_failure(send, TERN_CAUSE_NEVER_LISTENED, TIMEOUT_NS + TERN_SECOND);
	cr_assert_geq(send->cause.detail, TIMEOUT_NS / TERN_MS);
	sim_close();
}

Test(peers, all_that_waits_on_a_dead_peer_fails_within_the_timeout)
{
	struct sim_post large = { .len = 4 * SIM_MIB };
	struct sim_op *ops[6], *theirs;

	sim_open_running(2);
	large.peer = sim_host(1);
	sim_move_partly(1, 0, &theirs, &ops[0]);
	ops[1] = sim_offer(0, 1, SIM_MIB);
	large.flags = FI_WRITE;
	ops[2] = &sim_rma(sim_at(0), large, 1, TERN_CAUSE_NONE)->op;
	large.flags = FI_READ;
	ops[3] = &sim_rma(sim_at(0), large, 1, TERN_CAUSE_NONE)->op;
	sim_run_for_bytes(SIM_MIB);
	sim_process_crash(sim_at(1));
	ops[4] = sim_offer(0, 1, 8);
	ops[5] = sim_atomic(sim_at(0), (struct sim_post){ .peer = sim_host(1) });

	struct sim_op *unmatched = sim_expect(0, 8);

	for (size_t i = 0; i < TERN_COUNT_OF(ops); i++)
		expect_failure(ops[i], TERN_CAUSE_TIMED_OUT, TIMEOUT_NS + TERN_SECOND);
	cr_assert_eq(unmatched->outcome, SIM_PENDING);
	cr_assert_eq(sim_at(0)->deaths, 1);
	sim_close();
}

Test(peers, a_closed_port_ends_a_connection_within_two_seconds)
{
	sim_open_running(2);
	sim_network.reports_closed_ports = true;
	sim_move(0, 1, 8, 1);
	sim_run_for(TERN_SECOND);
	sim_process_crash(sim_at(1));
	expect_failure(sim_offer(0, 1, 8), TERN_CAUSE_PORT_CLOSED, 3 * TERN_SECOND);
	sim_close();
}

Test(peers, further_sends_do_not_put_off_the_verdict_on_a_closed_port)
{
	struct sim_op *first;

	sim_open_running(2);
	sim_network.reports_closed_ports = true;
	sim_move(0, 1, SIM_MIB, 4);
	sim_process_crash(sim_at(1));
	first = sim_offer(0, 1, 8);
	for (int i = 0; i < 20 && first->outcome == SIM_PENDING; i++) {
		sim_offer(0, 1, 8);
		sim_run_for(100 * TERN_MS);
	}
	cr_assert_eq(first->cause.kind, TERN_CAUSE_PORT_CLOSED);
	sim_close();
}

Test(peers, a_short_spell_of_rejection_is_survived)
{
	struct sim_op *send, *receive;

	sim_open_running(2);
	sim_move_partly(0, 1, &send, &receive);
	sim_reject(sim_host(1), 900 * TERN_MS);
	cr_assert(!sim_await(send) && !sim_await(receive));
	sim_run_for(TERN_SECOND);
	sim_reject(sim_host(1), 900 * TERN_MS);
	sim_move(0, 1, 8, 1);
	cr_assert_eq(sim_at(0)->deaths, 0);
	sim_close();
}

Test(peers, a_dead_senders_envelopes_go_and_its_whole_messages_stay)
{
	sim_open_running(2);
	sim_offer(1, 0, SIM_MIB);
	cr_assert_eq(sim_await(sim_offer(1, 0, 100)), 0);
	cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_msgs, 2);
	sim_process_crash(sim_at(1));
	sim_run_for(TIMEOUT_NS + TERN_SECOND);
	cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_msgs, 1);
	cr_assert_eq(sim_await(sim_expect(0, 100)), 0);
	sim_close();
}

static void check_restart(const struct sim_process_config *config)
{
	sim_open(1, 2);
	sim_start_all(config);
	sim_move(0, 1, 8, 1);

	struct sim_op *seen = sim_offer(0, 1, SIM_MIB);

	sim_run_for(TERN_SECOND);
	sim_process_crash(sim_at(1));
	sim_start(1, config);
	sim_run_for(TERN_MS);

	struct sim_op *unseen = sim_offer(0, 1, 8);

	expect_failure(seen, TERN_CAUSE_RESTARTED, 3 * TERN_SECOND);
	cr_assert_eq(sim_await(unseen), 0);
	cr_assert_eq(sim_await(sim_expect(1, 8)), 0);
	sim_move(1, 0, SIM_MIB, 1);
	sim_move(0, 1, SIM_MIB, 1);
	sim_close();
}

Test(peers, a_restart_fails_only_what_the_old_process_may_have_seen)
{
	check_restart(NULL);
}

Test(peers, a_restart_is_noticed_on_a_link_that_hides_senders)
{
	struct sim_process_config config = sim_process_defaults();

	config.link.hides_sender = true;
	check_restart(&config);
}

Test(peers, a_restarted_peer_may_speak_first)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);
	sim_process_crash(sim_at(1));
	sim_start(1, NULL);
	cr_assert_lt(sim_move(1, 0, 8, 1), TERN_MS);
	sim_move(0, 1, 8, 1);
	sim_close();
}

static struct sim_datagram *delayed;

static bool delay_data(struct sim_datagram *datagram)
{
	if (datagram->data[1] != TERN_PKT_DATA)
		return true;
	if (!delayed)
		delayed = sim_datagram_copy(datagram);
	return false;
}

Test(peers, a_late_first_packet_of_the_old_process_makes_nothing_arrive_twice)
{
	sim_open_running(2);
	sim_network.tap = delay_data;
	sim_offer(1, 0, 8);
	sim_run_for(TERN_MS);
	sim_network.tap = NULL;
	sim_process_crash(sim_at(1));
	sim_start(1, NULL);
	sim_run_for(TERN_MS);
	sim_move(0, 1, 8, 1);

	/* The new process gets this message, but its ack comes after the late packet. */
	struct sim_op *send = sim_offer(0, 1, 8);

	sim_host(1)->mute_until_ns = sim_now_ns + TERN_MS;
	sim_run_for(100 * TERN_US);
	sim_network_forge(delayed);
	cr_assert_eq(sim_await(send), 0);
	cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 1);
	cr_assert_eq(sim_at(0)->deaths, 0);
	sim_close();
}

/* Of what host 1 sends, its first response is delayed and all that could confirm an offer lost. */
static bool delay_response(struct sim_datagram *datagram)
{
	if (datagram->from != sim_host(1))
		return true;
	if (datagram->data[1] == TERN_PKT_RESPONSE && !delayed) {
		delayed = sim_datagram_copy(datagram);
		return false;
	}
	return datagram->data[1] < TERN_PKT_DATA;
}

Test(peers, a_late_response_of_the_old_process_fails_nothing_of_the_new_one)
{
	sim_open_running(2);
	sim_network.tap = delay_response;
	sim_offer(0, 1, 8);
	sim_run_for(100 * TERN_US);
	sim_process_crash(sim_at(1));
	sim_start(1, NULL);

	struct sim_op *send = sim_offer(1, 0, 8);

	sim_run_for(100 * TERN_US);
	sim_network_forge(delayed);
	sim_run_for(500 * TERN_US);
	sim_network.tap = NULL;
	cr_assert_eq(sim_await(send), 0);
	cr_assert_eq(sim_at(1)->deaths, 0);
	sim_close();
}

Test(peers, a_large_message_may_stay_unmatched_for_many_timeouts)
{
	sim_open_running(2);

	struct sim_op *send = sim_offer(0, 1, SIM_MIB);

	sim_run_for(20 * TIMEOUT_NS);
	cr_assert_eq(send->outcome, SIM_PENDING);
	cr_assert_eq(sim_await(sim_expect(1, SIM_MIB)), 0);
	cr_assert_eq(sim_await(send), 0);
	sim_close();
}

Test(peers, they_get_a_fresh_chance_after_our_own_process_was_stopped)
{
	struct sim_op *send, *receive;

	sim_open_running(2);
	sim_move_partly(0, 1, &send, &receive);
	sim_partition(sim_host(1), 3 * TIMEOUT_NS, true, true);
	sim_run_for(TERN_MS);
	sim_process_pause(sim_at(0), 3 * TIMEOUT_NS);
	sim_process_pause(sim_at(1), 3 * TIMEOUT_NS + 10 * TERN_SECOND);
	cr_assert_eq(sim_await(send), 0);
	cr_assert_eq(sim_await(receive), 0);
	sim_close();
}

Test(peers, a_timeout_of_zero_waits_for_ever)
{
	struct sim_process_config config = sim_process_defaults();

	config.peer_timeout_ns = 0;
	sim_open(1, 2);
	sim_start_all(&config);
	sim_move(0, 1, 8, 1);
	sim_partition(sim_host(1), 10 * TIMEOUT_NS, true, true);
	sim_move(0, 1, 8, 1);
	cr_assert_eq(sim_at(0)->deaths, 0);
	sim_close();
}

Test(peers, one_that_gave_up_on_us_resets_us_and_can_be_reached_again)
{
	sim_open_running(2);

	struct sim_op *send = sim_offer(0, 1, SIM_MIB);

	sim_run_for(TERN_MS);
	sim_process_pause(sim_at(0), 2 * TIMEOUT_NS);
	expect_failure(send, TERN_CAUSE_RESET, 2 * TIMEOUT_NS + 2 * TERN_SECOND);
	sim_move(0, 1, 8, 1);
	sim_close();
}
