/* Wrong keys, wrong versions, recordings and noise. */
#include <criterion/criterion.h>

#include "sim/script.h"
#include "transport/wire.h"

#define RECORDED_MAX 256

TestSuite(strangers, .timeout = 300);

static const char key[] = "the key of this job";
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

static void start_with_key(uint32_t index, const char *own_key)
{
	struct sim_process_config config = sim_process_defaults();

	config.key = own_key;
	sim_start(index, &config);
}

/* Host 0 connects to host 1 and sends one message. */
static void record_conversation(const char *own_key)
{
	sim_open(1, 2);
	start_with_key(0, own_key);
	start_with_key(1, own_key);
	sim_network.tap = record;
	sim_move(0, 1, 8, 1);
	sim_network.tap = NULL;
}

/* Returns how many bytes that were. */
static uint64_t replay_to(uint32_t index)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < recorded_count; i++) {
		if (recorded[i]->to != sim_host(index))
			continue;
		bytes += recorded[i]->len;
		sim_network_forge(sim_datagram_copy(recorded[i]));
		sim_run_for(100 * TERN_US);
	}
	return bytes;
}

Test(strangers, without_the_jobs_key_nothing_connects_and_the_error_says_so)
{
	static const char *const pairs[][2] = { { "another", key }, { NULL, key }, { key, NULL } };

	for (size_t i = 0; i < TERN_COUNT_OF(pairs); i++) {
		sim_open(1, 2);
		start_with_key(0, pairs[i][0]);
		start_with_key(1, pairs[i][1]);

		struct sim_post post = { .peer = sim_host(1), .len = 8, .flags = FI_WRITE };
		struct sim_op *write = &sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE)->op;
		struct sim_op *send = sim_offer(0, 1, 8);

		cr_assert_eq(sim_await(send), FI_EACCES);
		cr_assert_eq(sim_await(write), FI_EACCES);
		cr_assert_eq(send->cause.kind, TERN_CAUSE_WRONG_KEY);
		cr_assert_eq(sim_transport_stats(1).connects, 0);
		cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 0);
		sim_close();
	}
}

/* Host 1 is of version 2: it speaks that, and takes ours for another. */
static bool change_version(struct sim_datagram *datagram)
{
	datagram->data[0] = TERN_WIRE_VERSION + 1;
	return true;
}

static void check_wrong_version(bool link_hides_sender)
{
	struct sim_process_config config = sim_process_defaults();

	config.link.hides_sender = link_hides_sender;
	sim_open(1, 2);
	sim_start_all(&config);
	sim_network.tap = change_version;

	struct sim_op *send = sim_offer(0, 1, 8);

	sim_history_other_version(sim_host(1));
	cr_assert_eq(sim_await(send), FI_EOPNOTSUPP);
	cr_assert_eq(send->cause.detail, TERN_WIRE_VERSION + 1);
	cr_assert_lt(sim_now_ns, TERN_MS);
	cr_assert_eq(sim_transport_stats(1).drops[TERN_DROP_VERSION], 1);
	sim_close();
}

Test(strangers, a_wrong_version_fails_the_operation_and_is_named)
{
	check_wrong_version(false);
	check_wrong_version(true);
}

Test(strangers, the_key_never_travels, .fini = forget_recording)
{
	record_conversation(key);
	for (size_t i = 0; i < recorded_count; i++)
		cr_assert_null(memmem(recorded[i]->data, recorded[i]->len, key, 6));
	sim_close();
}

Test(strangers, a_recorded_handshake_cannot_be_replayed, .fini = forget_recording)
{
	record_conversation(key);
	sim_process_close(sim_at(0));
	sim_wait_for_closes();
	for (uint64_t connects = 1; connects <= 1; connects--) {
		replay_to(1);
		sim_run_for(TERN_SECOND);
		cr_assert_eq(sim_transport_stats(1).connects, connects);
		cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 0);
		sim_process_crash(sim_at(1));
		start_with_key(1, key);
	}
	sim_close();
}

Test(strangers, a_replayed_request_does_not_disturb_a_live_connection, .fini = forget_recording)
{
	struct sim_op *send, *receive;

	record_conversation(NULL);
	sim_process_crash(sim_at(0));
	sim_start(0, NULL);
	sim_move_partly(0, 1, &send, &receive);
	replay_to(1);
	replay_to(0);
	cr_assert_eq(sim_await(send), 0);
	cr_assert_eq(sim_transport_stats(1).connects, 2);
	sim_close();
}

Test(strangers, an_unconfirmed_address_gets_no_more_bytes_than_it_sent)
{
	static const char *const keys[][2] = { { NULL, NULL }, { key, key }, { NULL, key } };

	for (size_t i = 0; i < TERN_COUNT_OF(keys); i++) {
		record_conversation(keys[i][0]);
		sim_process_crash(sim_at(0));
		sim_process_crash(sim_at(1));
		start_with_key(1, keys[i][1]);

		uint64_t sent = sim_network.sent;

		for (size_t j = 0; j < recorded_count; j++) {
			uint64_t before = sim_network.sent_bytes;
			struct sim_datagram *copy = sim_datagram_copy(recorded[j]);

			copy->from = sim_host(0);
			copy->to = sim_host(1);
			sim_network_forge(copy);
			sim_run_for(100 * TERN_SECOND);
			cr_assert_leq(sim_network.sent_bytes - before, recorded[j]->len);
		}
		cr_assert_gt(sim_network.sent, sent);
		sim_close();
		forget_recording();
	}
}

Test(strangers, resets_are_rate_limited_and_never_answered, .fini = forget_recording)
{
	record_conversation(NULL);
	for (uint32_t i = 0; i < 2; i++) {
		sim_process_crash(sim_at(i));
		sim_start(i, NULL);
	}

	const struct sim_datagram *stale = recorded[recorded_count - 1];
	uint64_t sent = sim_network.sent;

	for (int i = 0; i < 10000; i++)
		sim_network_forge(sim_datagram_copy(stale));
	sim_run_for(TERN_SECOND);
	sent = sim_network.sent - sent;
	cr_assert(sent > 0 && sent < 1000, "%" PRIu64 " resets", sent);
	cr_assert_eq(sim_transport_stats(stale->to->index).drops[TERN_DROP_UNKNOWN_ID], 10000);
	cr_assert_eq(sim_transport_stats(stale->from->index).drops[TERN_DROP_UNKNOWN_ID], sent);
	sim_close();
}

static uint64_t drops_at(uint32_t index)
{
	struct tern_transport_stats stats = sim_transport_stats(index);
	uint64_t drops = 0;

	for (size_t i = 0; i < TERN_DROP_COUNT; i++)
		drops += stats.drops[i];
	return drops;
}

static void expect_drop(struct sim_datagram *datagram)
{
	uint32_t index = datagram->to->index, len = datagram->len;
	uint64_t before = drops_at(index);

	sim_network_forge(datagram);
	sim_run_for(100 * TERN_US);
	cr_assert_gt(drops_at(index), before, "%u bytes", len);
}

Test(strangers, noise_and_short_datagrams_are_counted_and_dropped, .fini = forget_recording)
{
	record_conversation(NULL);
	for (size_t i = 0; i < recorded_count; i++) {
		for (uint32_t len = 0; len < recorded[i]->len; len++)
			expect_drop(sim_datagram_new(recorded[i]->from, recorded[i]->to,
						     recorded[i]->data, len));
	}
	for (int i = 0; i < 1000; i++)
		expect_drop(sim_datagram_noise(sim_host(0), sim_host(1), sim_scale(0, 65000)));
	sim_move(0, 1, SIM_MIB, 1);
	cr_assert_eq(sim_transport_stats(1).connects, 1);
	sim_close();
}
