/* Well-formed packets with a valid id, whose contents are impossible. */
#include <criterion/criterion.h>

#include "ops/credit.h"
#include "sim/impostor.h"

#define FIRST_ID (TERN_ID_RETURNING - 16)

static const uint8_t payload[256];

static void end_world(void)
{
	sim_process_crash(sim_at(0));
	sim_close();
}

TestSuite(hostile, .init = sim_impostor_open, .fini = end_world, .timeout = 300);

static void send_record(struct tern_record record)
{
	record.payload = payload;
	sim_impostor_send_record(sim_impostor_header(), &record);
}

static void expect_drops(enum tern_drop why, uint64_t count)
{
	cr_assert_eq(sim_transport_stats(0).drops[why], count, "%" PRIu64,
		     sim_transport_stats(0).drops[why]);
	cr_assert(sim_impostor_conn(), "the connection lives");
}

Test(hostile, an_ack_of_what_was_never_sent_completes_nothing)
{
	struct sim_op *send = sim_offer(0, 1, 8);
	struct tern_header header = sim_impostor_header();

	header.ack++;
	sim_impostor_send(TERN_PKT_ACK, &header, payload, TERN_CONTROL_SIZE - TERN_HEADER_SIZE);
	expect_drops(TERN_DROP_MALFORMED, 1);
	cr_assert_eq(send->outcome, SIM_PENDING);
}

Test(hostile, a_packet_far_ahead_of_the_window_is_dropped)
{
	struct tern_header header = sim_impostor_header();

	header.seq += TERN_SPAN_PKTS;
	sim_impostor_send_record(header, &(struct tern_record){ .type = TERN_REC_SHORT });
	expect_drops(TERN_DROP_MALFORMED, 1);
}

Test(hostile, a_turn_cannot_be_used_twice)
{
	struct tern_header header = sim_impostor_header();

	header.order--;
	sim_impostor_send_record(header, &(struct tern_record){ .type = TERN_REC_SHORT });
	expect_drops(TERN_DROP_BAD_FRAME, 1);
	cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_msgs, 0);
}

Test(hostile, answers_to_nothing_and_credit_never_given_are_dropped)
{
	send_record((struct tern_record){ .type = TERN_REC_GRANT, .id = 5 });
	send_record((struct tern_record){ .type = TERN_REC_REPLY, .id = 5 });
	send_record((struct tern_record){ .type = TERN_REC_RETURN, .credit = { 1 << 20 } });
	send_record((struct tern_record){ .type = TERN_REC_CREDIT, .credit = { UINT32_MAX } });
	send_record((struct tern_record){
		.type = TERN_REC_LONG, .len = SIM_MIB, .eager_len = SIM_MIB });
	send_record((struct tern_record){ .type = TERN_REC_SHORT,
					  .payload_len = TERN_INJECT_SIZE + 1 });
	expect_drops(TERN_DROP_BAD_FRAME, 6);
	cr_assert_eq(sim_process_stats(sim_at(0)).unexpected_msgs, 0);
}

Test(hostile, a_grant_cannot_reach_past_the_senders_buffer)
{
	struct sim_op *send = sim_offer(0, 1, 100000);

	send_record((struct tern_record){ .type = TERN_REC_GRANT, .id = FIRST_ID, .len = 100001 });
	expect_drops(TERN_DROP_BAD_FRAME, 1);
	cr_assert_eq(send->outcome, SIM_PENDING);
}

Test(hostile, bulk_cannot_reach_past_its_transfer_nor_an_id_serve_two)
{
	struct tern_record envelope = { .type = TERN_REC_LONG | TERN_REC_TAGGED,
					.len = 200,
					.eager_len = 200 };
	struct sim_op *receive = sim_expect(0, 1000);

	send_record(envelope);
	send_record(envelope);
	sim_impostor_send_bulk(sim_impostor_header(),
			       &(struct tern_bulk){ .offset = 101, .data = payload, .len = 100 });
	expect_drops(TERN_DROP_BAD_FRAME, 2);
	cr_assert(sim_buffer_untouched(&receive->buffer, 0, 1000));
}

static int last_error;

static void note_error(struct sim_process *process, const struct tern_completion *entry)
{
	last_error = entry->err;
}

Test(hostile, a_reply_longer_than_its_read_fails_it_and_places_nothing)
{
	struct sim_post post = { .peer = sim_host(1), .len = 8, .flags = FI_READ };
	struct sim_transfer *read = sim_rma(sim_at(0), post, 1, TERN_CAUSE_NONE);

	sim_at(0)->on_entry = note_error;
	send_record(
		(struct tern_record){ .type = TERN_REC_REPLY, .id = FIRST_ID, .payload_len = 9 });
	cr_assert_eq(last_error, FI_EREMOTEIO);
	cr_assert(sim_buffer_untouched(&read->op.buffer, 0, 8));
}

Test(hostile, an_atomic_whose_operands_do_not_add_up_is_dropped)
{
	send_record((struct tern_record){ .type = TERN_REC_ATOMIC,
					  .datatype = FI_UINT64,
					  .op = FI_SUM,
					  .range_count = 1,
					  .ranges = { { .len = 16 } },
					  .payload_len = 8 });
	send_record((struct tern_record){ .type = TERN_REC_ATOMIC, .datatype = 200 });
	expect_drops(TERN_DROP_BAD_FRAME, 2);
}
