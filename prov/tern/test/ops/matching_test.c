/* Which receive gets which message. */
#include <criterion/criterion.h>

#include "sim/script.h"

static void open_three(void)
{
	sim_open_running(3);
}

TestSuite(matching, .init = open_three, .fini = sim_close, .timeout = 300);

static struct sim_message *arrive(uint32_t from, uint64_t tag, size_t len)
{
	struct sim_message *message =
		sim_send(sim_at(from),
			 (struct sim_post){
				 .peer = sim_host(0), .len = len, .tag = tag, .flags = FI_TAGGED });

	sim_run_for(TERN_MS);
	return message;
}

static struct sim_receive *want(struct sim_host *from, uint64_t tag, uint64_t ignore,
				uint64_t flags)
{
	return sim_recv(sim_at(0), (struct sim_post){ .peer = from,
						      .len = flags & FI_PEEK ? 0 : 64,
						      .tag = tag,
						      .ignore = ignore,
						      .flags = FI_TAGGED | flags });
}

Test(matching, exact_and_wildcard_receives_are_served_in_posting_order)
{
	struct sim_receive *receives[5];

	receives[0] = want(NULL, 5, 0, 0);
	receives[1] = want(sim_host(1), 4, 1, 0);
	receives[2] = want(sim_host(1), 5, 0, 0);
	receives[3] = want(NULL, 0, UINT64_MAX, 0);
	receives[4] = want(NULL, 5, 0, 0);
	for (size_t i = 0; i < TERN_COUNT_OF(receives); i++)
		cr_assert_eq(arrive(1, 5, 8)->taker, receives[i]);
}

Test(matching, unexpected_messages_are_taken_in_arrival_order)
{
	struct sim_message *first = arrive(1, 7, 8), *second = arrive(2, 6, 8);
	struct sim_message *third = arrive(2, 7, 8), *fourth = arrive(1, 7, 8);

	cr_assert_eq(want(sim_host(2), 7, 0, 0)->found, third);
	cr_assert_eq(want(NULL, 6, 1, 0)->found, first);
	cr_assert_eq(want(NULL, 7, 0, 0)->found, fourth);
	cr_assert_eq(want(NULL, 0, UINT64_MAX, 0)->found, second);
}

Test(matching, all_64_bits_of_a_tag_count)
{
	struct sim_receive *receive = want(NULL, 0, 0, 0);

	for (int bit = 0; bit < 64; bit++)
		cr_assert_null(arrive(1, UINT64_C(1) << bit, 8)->taker);
	cr_assert_eq(arrive(1, 0, 8)->taker, receive);
}

Test(matching, tagged_and_untagged_messages_never_meet)
{
	struct sim_receive *untagged = sim_recv(sim_at(0), (struct sim_post){ .len = 8 });

	cr_assert_null(arrive(1, 0, 8)->taker);
	cr_assert_null(untagged->found);
}

Test(matching, truncation_is_an_error_that_harms_no_later_message)
{
	static const size_t lens[] = { 65, 5000, SIM_MIB };

	for (size_t i = 0; i < TERN_COUNT_OF(lens); i++) {
		struct sim_message *message = arrive(1, 0, lens[i]);

		cr_assert_eq(sim_await(&want(NULL, 0, 0, 0)->op), FI_ETRUNC);
		cr_assert_eq(sim_await(&message->op), 0);
		sim_move(1, 0, lens[i], 1);
	}
}

Test(matching, a_peek_leaves_and_a_claim_hides_and_a_discard_drops)
{
	cr_assert_eq(want(NULL, 1, 0, FI_PEEK)->op.err, FI_ENOMSG);

	struct sim_message *first = arrive(1, 1, SIM_MIB), *second = arrive(1, 1, SIM_MIB);

	cr_assert_eq(want(NULL, 1, 0, FI_PEEK)->found, first);

	struct sim_receive *claim = want(NULL, 1, 0, FI_PEEK | FI_CLAIM);

	cr_assert_eq(claim->found, first);
	cr_assert_eq(want(NULL, 1, 0, FI_PEEK | FI_DISCARD)->found, second);
	cr_assert_eq(want(NULL, 1, 0, FI_PEEK)->op.err, FI_ENOMSG);
	cr_assert_eq(sim_await(&second->op), 0);
	cr_assert_eq(sim_await(&sim_redeem(claim, (struct sim_post){ .len = SIM_MIB })->op), 0);
}

Test(matching, a_claim_on_a_dead_senders_message_fails_with_the_cause)
{
	arrive(1, 1, SIM_MIB);

	struct sim_receive *claim = want(NULL, 1, 0, FI_PEEK | FI_CLAIM);

	sim_process_crash(sim_at(1));
	sim_run_for(100 * TERN_SECOND);
	cr_assert_eq(sim_await(&sim_redeem(claim, (struct sim_post){ .len = 8 })->op),
		     FI_ETIMEDOUT);
}

Test(matching, a_cancel_ends_only_a_receive_that_is_unmatched)
{
	struct sim_receive *unmatched = want(NULL, 1, 0, 0);
	struct sim_op *send, *matched;

	sim_move_partly(1, 0, &send, &matched);
	sim_cancel(unmatched);
	sim_cancel(unmatched);
	sim_cancel(tern_container_of(matched, struct sim_receive, op));
	cr_assert_eq(sim_await(&unmatched->op), FI_ECANCELED);
	cr_assert_eq(sim_await(matched), 0);
	cr_assert_null(arrive(1, 1, 8)->taker);
}

Test(matching, a_multi_receive_buffer_is_released_after_its_last_message)
{
	struct sim_post post = { .peer = sim_host(0), .len = 100 * SIM_KIB };
	struct sim_receive *buffer = sim_recv(
		sim_at(0), (struct sim_post){ .len = post.len + 100, .flags = FI_MULTI_RECV });
	struct sim_message *slow = sim_send(sim_at(1), post);

	post.len = 50;

	struct sim_message *fast = sim_send(sim_at(1), post), *late = sim_send(sim_at(1), post);

	cr_assert_eq(sim_await(&buffer->op), 0);
	cr_assert(slow->taker == buffer && fast->taker == buffer && !late->taker);
	cr_assert_lt(fast->taken_before, slow->taken_before);
}

Test(matching, an_endpoint_may_send_to_itself)
{
	sim_move(0, 0, 8, 100);
	sim_move(0, 0, SIM_MIB, 2);
	cr_assert_eq(sim_transport_stats(0).peers, 1);
}

Test(matching, a_reused_index_reaches_and_names_only_its_new_peer)
{
	struct sim_directory *directory = &sim_at(0)->directory;
	struct sim_op *send, *receive;
	struct sim_message *old = arrive(1, 9, 8);

	sim_move_partly(0, 1, &send, &receive);
	sim_directory_set(directory, 2, NULL);
	sim_directory_set(directory, 1, sim_host(2));
	sim_move(0, 2, 8, 1);

	struct sim_receive *directed = want(sim_host(2), 9, 0, 0);

	cr_assert_null(directed->found);
	cr_assert_eq(arrive(2, 9, 8)->taker, directed);
	cr_assert_eq(want(NULL, 9, 0, 0)->found, old);
	cr_assert_eq(sim_await(receive), 0);
}

Test(matching, a_sender_that_is_inserted_late_matches_directed_receives)
{
	sim_directory_set(&sim_at(0)->directory, 1, NULL);

	struct sim_message *message = arrive(1, 9, 8);

	sim_directory_set(&sim_at(0)->directory, 40, sim_host(1));
	cr_assert_eq(want(sim_host(1), 9, 0, 0)->found, message);
}
