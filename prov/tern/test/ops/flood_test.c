/* Receivers that post nothing, and memory that runs out. */
#include <criterion/criterion.h>

#include "sim/script.h"

TestSuite(flood, .timeout = 300);

static void open_with_limit(uint32_t hosts, uint64_t limit_bytes)
{
	struct sim_process_config config = sim_process_defaults();

	config.unexpected_limit_bytes = limit_bytes;
	sim_open(1, hosts);
	sim_start_all(&config);
}

Test(flood, payload_stays_within_the_limit_and_a_posted_receive_is_still_matched)
{
	const uint32_t senders = 4;

	open_with_limit(1 + senders, SIM_MIB);
	for (uint32_t i = 0; i < 2000; i++)
		sim_offer(1 + i % senders, 0, i % 100 ? 20000 : SIM_MIB);
	sim_run_for(TERN_SECOND);

	struct tern_engine_stats stats = sim_process_stats(sim_at(0));

	cr_assert_eq(stats.unexpected_msgs, 2000);
	cr_assert_gt(stats.unexpected_bytes, SIM_MIB / 2);
	cr_assert_lt(stats.unexpected_peak_bytes, SIM_MIB + senders * 128 * SIM_KIB);
	cr_assert_lt(sim_memory.peak_bytes, 6 * SIM_MIB, "%zu", sim_memory.peak_bytes);

	struct sim_post post = { .len = 50000, .tag = 1, .flags = FI_TAGGED };
	struct sim_receive *receive = sim_recv(sim_at(0), post);

	post.peer = sim_host(0);
	sim_send(sim_at(1), post);
	cr_assert_eq(sim_await(&receive->op), 0);
	sim_close();
}

Test(flood, idle_senders_leave_the_pool_to_others)
{
	const uint32_t idle = 40;

	open_with_limit(2 + idle, SIM_MIB);
	for (uint32_t i = 0; i < idle; i++)
		sim_move(2 + i, 0, 10000, 20);
	sim_run_for(TERN_SECOND);
	for (int i = 0; i < 100; i++)
		sim_offer(1, 0, 10000);
	sim_run_for(10 * TERN_MS);
	cr_assert_gt(sim_process_stats(sim_at(0)).unexpected_bytes, 800 * SIM_KIB);
	sim_close();
}

Test(flood, credit_returns_once_messages_are_received)
{
	open_with_limit(2, 256 * SIM_KIB);
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 100; i++)
			sim_offer(1, 0, 10000);
		sim_run_for(10 * TERN_MS);
		cr_assert_gt(sim_process_stats(sim_at(0)).unexpected_bytes, 100 * SIM_KIB);
		sim_drain();
		cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_bytes, 0);
	}
	sim_close();
}

static uint64_t next_tag;

static void expect_next_tag(struct sim_process *process, const struct tern_completion *entry)
{
	SIM_CHECK(!entry->err && entry->tag == next_tag++, "tag %" PRIu64 " is out of turn",
		  entry->tag);
}

static bool all_received(const void *count)
{
	return next_tag == *(const uint64_t *)count;
}

/* Posts without the simulator's ledger, which would need far more memory than the engine. */
static void post_bare(uint32_t at, int (*post)(struct tern_engine *, const struct tern_request *),
		      struct tern_request request)
{
	SIM_CHECK(!post(sim_at(at)->engine, &request), "tag %" PRIu64 " is refused", request.tag);
	sim_process_poll(sim_at(at));
}

Test(flood, past_the_envelope_limit_the_sender_waits_and_nothing_is_lost)
{
	const uint64_t count = TERN_ENVELOPE_LIMIT + 20000;

	sim_open_running(3);
	for (uint64_t tag = 0; tag < count; tag++) {
		post_bare(1, tern_engine_send,
			  (struct tern_request){ .tag = tag, .flags = FI_TAGGED | FI_INJECT });
		if (tag % 1024 == 0)
			sim_run_for(TERN_MS);
	}
	sim_run_for(200 * TERN_SECOND);

	uint64_t held = sim_process_stats(sim_at(0)).unexpected_msgs;

	cr_assert(held > TERN_ENVELOPE_LIMIT / 2 && held < count - 10000, "%" PRIu64, held);
	cr_assert_eq(sim_await(sim_offer(0, 1, 8)), 0, "the other direction is free");
	cr_assert_eq(sim_await(&sim_send(sim_at(2), (struct sim_post){ .peer = sim_host(0) })->op),
		     0, "so is another peer");

	sim_at(0)->on_entry = expect_next_tag;
	for (uint64_t i = 0; i < count; i++)
		post_bare(0, tern_engine_recv,
			  (struct tern_request){ .addr = FI_ADDR_UNSPEC,
						 .ignore = UINT64_MAX,
						 .flags = FI_TAGGED | FI_COMPLETION });
	cr_assert(sim_run_until(all_received, &count, 10 * TERN_SECOND));
	for (uint32_t i = 0; i < 3; i++)
		sim_process_crash(sim_at(i));
	sim_close();
}

Test(flood, a_packet_that_stalls_halfway_is_not_handed_up_again_after_an_idle_time)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);

	struct sim_post post = { .peer = sim_host(1), .len = 8, .flags = FI_TAGGED | FI_MORE };
	struct sim_op *receive = sim_expect(1, 8);

	sim_send(sim_at(0), post);
	sim_offer(0, 1, 9);
	sim_memory.failure_share = 1;
	sim_await(receive);
	sim_partition(sim_host(1), TERN_SECOND, true, true);
	sim_memory.failure_share = 0;
	sim_run_for(2 * TERN_SECOND);
	cr_assert_eq(sim_process_stats(sim_at(1)).unexpected_msgs, 1);
	sim_close();
}

Test(flood, a_target_that_has_no_room_for_many_timeouts_is_alive)
{
	sim_open_running(2);
	sim_move(0, 1, 8, 1);
	sim_at(1)->domain.events.limit = 0;

	struct sim_post post = { .peer = sim_host(1),
				 .len = 8,
				 .flags = FI_WRITE | FI_REMOTE_CQ_DATA };
	struct sim_op *write = &sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE)->op;

	sim_run_for(5 * sim_at(0)->config.peer_timeout_ns);
	cr_assert_eq(write->outcome, SIM_PENDING);
	sim_at(1)->domain.events.limit = TERN_DOMAIN_OPS_LIMIT;
	cr_assert_eq(sim_await(write), 0);
	sim_close();
}

Test(flood, failing_allocations_lose_nothing)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		sim_open(seed, 2);
		sim_start_all(NULL);
		sim_memory.failure_share = 0.3;
		for (int i = 0; i < 100; i++) {
			struct sim_post post = { .peer = sim_host(1), .len = sim_scale(0, 200000) };

			sim_send(sim_at(0), post);
			post.flags = i % 2 ? FI_READ : FI_WRITE | FI_REMOTE_CQ_DATA;
			sim_rma(sim_at(0), post, 2, TERN_CAUSE_NONE);
			post.flags = 0;
			sim_atomic(sim_at(0), post);
			sim_run_for(100 * TERN_US);
		}
		sim_heal();
		sim_drain();
		cr_assert_gt(sim_memory.failures, 0);
		cr_assert_gt(sim_ledger_count(SIM_SUCCEEDED), 100);
		sim_close();
	}
}

static void arrive_unexpected(uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		sim_offer(1, 0, 64 * SIM_KIB);
	sim_run_for(10 * TERN_MS);
	cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_bytes, count * 64 * SIM_KIB);
}

Test(flood, room_for_unexpected_messages_is_reused_while_busy_and_freed_when_idle)
{
	if (!TERN_CACHING)
		cr_skip_test("nothing is cached under AddressSanitizer");
	sim_open_running(2);
	arrive_unexpected(8);
	sim_drain();

	size_t busy_bytes = sim_memory.bytes;

	arrive_unexpected(8);
	cr_assert_lt(sim_memory.bytes, busy_bytes + 64 * SIM_KIB);
	sim_drain();
	sim_run_for(TERN_SECOND);
	cr_assert_lt(sim_memory.bytes, busy_bytes - 8 * (64 * SIM_KIB));

	size_t idle_bytes = sim_memory.bytes;

	/* These are received only once the endpoint is idle again. */
	arrive_unexpected(8);
	sim_run_for(TERN_SECOND);
	sim_drain();
	cr_assert_lt(sim_memory.bytes, idle_bytes + 64 * SIM_KIB);
	sim_close();
}
