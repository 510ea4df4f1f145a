/* Bulk packets that GRO has joined, and that are taken on the checks of the first. */
#include <criterion/criterion.h>

#include "sim/impostor.h"

#define PART ((size_t)100)
#define PARTS 6
#define ID 9

static uint8_t payload[2 * PART * PARTS], buffer[PART * PARTS];
static uint32_t first_seq, marks_reported;
static int completions;

static void on_entry(struct sim_process *process, const struct tern_completion *entry)
{
	cr_assert_eq(entry->err, 0);
	completions++;
}

/* Posts a receive, and sends the envelope of a message that has so many parts. */
static void start_message(bool encrypted, uint32_t parts)
{
	struct tern_request request = { .iov = &(struct iovec){ buffer, sizeof(buffer) },
					.iov_count = 1,
					.addr = FI_ADDR_UNSPEC,
					.flags = FI_TAGGED | FI_COMPLETION };

	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = 1 + i % 251;
	sim_impostor_open_with(0, encrypted);
	sim_at(0)->on_entry = on_entry;
	cr_assert_eq(tern_engine_recv(sim_at(0)->engine, &request), 0);
	sim_impostor_send_record(sim_impostor_header(),
				 &(struct tern_record){ .type = TERN_REC_LONG | TERN_REC_TAGGED,
							.id = ID,
							.len = parts * PART,
							.eager_len = parts * PART });
	first_seq = sim_impostor_header().seq;
}

static void end_world(void)
{
	sim_process_crash(sim_at(0));
	sim_close();
}

TestSuite(followers, .fini = end_world, .timeout = 300);

static void send_part(uint32_t number, uint64_t offset)
{
	struct tern_header header = sim_impostor_header();

	header.seq = first_seq + number;
	sim_impostor_send_bulk(header, &(struct tern_bulk){ .id = ID,
							    .offset = offset,
							    .data = payload + offset,
							    .len = PART });
}

static void join_parts(uint32_t count)
{
	sim_impostor_start_joining();
	for (uint32_t i = 0; i < count; i++)
		send_part(i, i * PART);
}

/* So many packets were taken, and the buffer holds so many parts and nothing else. */
static void expect_taken(uint32_t packets, size_t parts)
{
	cr_assert_eq(sim_impostor_header().seq - first_seq, packets);
	for (size_t i = 0; i < sizeof(buffer); i++)
		cr_assert_eq(buffer[i], i < parts * PART ? payload[i] : 0, "byte %zu", i);
}

Test(followers, all_are_placed_and_counted)
{
	start_message(false, PARTS);

	uint64_t before = sim_transport_stats(0).traffic.rx_pkts;

	join_parts(PARTS);
	sim_impostor_send_joined(0, 0);
	expect_taken(PARTS, PARTS);
	cr_assert_eq(completions, 1);
	cr_assert_eq(sim_transport_stats(0).traffic.rx_pkts - before, PARTS);
}

Test(followers, sealed_ones_are_each_opened)
{
	start_message(true, PARTS);
	join_parts(PARTS);
	sim_impostor_send_joined(0, 0);
	expect_taken(PARTS, PARTS);
}

Test(followers, one_past_the_end_of_its_message_is_a_counted_drop)
{
	start_message(false, PARTS);
	join_parts(2);
	send_part(2, sizeof(buffer));
	send_part(3, 2 * PART);
	sim_impostor_send_joined(0, 0);
	expect_taken(4, 3);
	cr_assert_eq(sim_transport_stats(0).drops[TERN_DROP_BAD_FRAME], 1);
}

Test(followers, those_after_their_message_has_ended_write_nothing)
{
	start_message(false, 3);
	join_parts(PARTS);
	sim_impostor_send_joined(0, 0);
	expect_taken(PARTS, 3);
	cr_assert_eq(completions, 1);
}

Test(followers, duplicates_are_not_placed_twice)
{
	start_message(false, PARTS);
	join_parts(3);
	sim_impostor_send_joined(0, 0);
	join_parts(PARTS - 1);
	sim_impostor_send_joined(0, 0);
	expect_taken(PARTS - 1, PARTS - 1);
	cr_assert_eq(completions, 0);
	cr_assert_eq(sim_transport_stats(0).drops[TERN_DROP_DUPLICATE], 3);
}

Test(followers, one_that_is_cut_short_is_malformed)
{
	start_message(false, PARTS);
	join_parts(PARTS);
	sim_impostor_send_joined(1, 0);
	expect_taken(PARTS - 1, PARTS - 1);
	cr_assert_eq(sim_transport_stats(0).drops[TERN_DROP_MALFORMED], 1);
}

static bool note_marks(struct sim_datagram *datagram)
{
	struct tern_range ranges[TERN_RANGES_MAX];
	struct tern_control control;

	if (datagram->data[1] == TERN_PKT_ACK &&
	    tern_wire_get_control(datagram->data, datagram->len, 0, &control, ranges))
		marks_reported += control.marked_pkts;
	return true;
}

Test(followers, each_counts_as_marked)
{
	start_message(false, PARTS);
	sim_network.tap = note_marks;
	join_parts(PARTS);
	sim_impostor_send_joined(0, TERN_RX_CONGESTED);
	cr_assert_eq(marks_reported, PARTS);
}
