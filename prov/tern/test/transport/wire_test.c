/* Packets of wire version 1, byte for byte. Every later decoder must read them alike. */
#include <criterion/criterion.h>
#include <sodium.h>

#include "ops/record.h"
#include "transport/wire.h"

#define ID UINT64_C(0x8877665544332211)
#define ID_HEX "1122334455667788"
#define HEADER_HEX(flags) flags " c0ff 00ffffff feffffff 04030201 0d0c0b0a 1000 0008"
#define ZEROES_16 "00000000000000000000000000000000"
#define NAME_HEX "10 02001f90 0a000001 0000000000000000"
#define MAC_HEX "000102030405060708090a0b0c0d0e0f 101112131415161718191a1b1c1d1e1f"
#define HELLO_HEX                                                                                  \
	"0100400000000000 efcdab8967452301 00ca9a3b00000000 01000000 c005" NAME_HEX ZEROES_16      \
		MAC_HEX

static const uint8_t name[16] = { 2, 0, 0x1f, 0x90, 10, 0, 0, 1 };
static uint8_t packet[TERN_DATAGRAM_MAX], written[TERN_DATAGRAM_MAX];
static size_t len;

static void load(const char *hex)
{
	cr_assert_eq(sodium_hex2bin(packet, sizeof(packet), hex, strlen(hex), " ", &len, NULL), 0);
}

static void load_packet(const char *hex, uint8_t type)
{
	struct tern_prefix prefix;

	load(hex);
	cr_assert(tern_wire_get_prefix(packet, len, &prefix), "%s", hex);
	cr_assert(prefix.version == 1 && prefix.type == type && prefix.len == len &&
		  prefix.id == ID);
	tern_wire_put_prefix(written, type, len, ID);
	cr_assert_arr_eq(written, packet, TERN_PREFIX_SIZE);
}

static void expect_name(const struct tern_name *got)
{
	cr_assert(got->len == sizeof(name) && !memcmp(got->bytes, name, sizeof(name)));
}

static struct tern_header read_header(uint16_t flags)
{
	const struct tern_header expected = { flags,	  0xffc0,     0xffffff00, 0xfffffffe,
					      0x01020304, 0x0a0b0c0d, 16,	  2048 };
	struct tern_header header;

	cr_assert(tern_wire_get_header(packet, len, &header));
	cr_assert_arr_eq(&header, &expected, sizeof(header));
	tern_wire_put_header(written, &header);
	cr_assert_arr_eq(written, packet, TERN_HEADER_SIZE);
	return header;
}

static void check_hello(const char *hex, uint8_t type)
{
	struct tern_hello hello;

	load_packet(hex, type);
	cr_assert(tern_wire_get_hello(packet, len, &hello));
	cr_assert(hello.id == 0x400001 && hello.incarnation == 0x0123456789abcdef &&
		  hello.age_ns == TERN_SECOND && hello.features == TERN_FEATURE_KEYED &&
		  hello.max_datagram == 1472);
	expect_name(&hello.name);
	tern_wire_put_hello(written, &hello);
	cr_assert_arr_eq(written, packet, TERN_HELLO_SIGNED_SIZE);
	cr_assert_eq(len - TERN_HELLO_SIGNED_SIZE, 32);
	cr_assert_not(tern_wire_get_hello(packet, len - 1, &hello));
}

Test(wire_1, handshake)
{
	check_hello("01 01 6b00" ID_HEX HELLO_HEX, TERN_PKT_REQUEST);
	check_hello("01 03 6b00" ID_HEX HELLO_HEX, TERN_PKT_RESPONSE);
	load_packet("01 04 2c00" ID_HEX MAC_HEX, TERN_PKT_CONFIRM);
	cr_assert_eq(len, TERN_CONFIRM_SIZE);
	load_packet("01 02 0d00" ID_HEX "01", TERN_PKT_REFUSE);
	cr_assert(len == TERN_REFUSE_SIZE && packet[TERN_PREFIX_SIZE] == TERN_REFUSE_VERSION);
	load_packet("01 02 0d00" ID_HEX "02", TERN_PKT_REFUSE);
	cr_assert_eq(packet[TERN_PREFIX_SIZE], TERN_REFUSE_KEY);
}

Test(wire_1, a_hello_has_its_context_index_after_the_name)
{
	struct tern_hello hello;

	load_packet("01 01 6b00" ID_HEX HELLO_HEX, TERN_PKT_REQUEST);
	cr_assert(tern_wire_get_hello(packet, len, &hello) && !hello.context_index);
	packet[TERN_HELLO_SIGNED_SIZE - 1] = 5;
	cr_assert(tern_wire_get_hello(packet, len, &hello) && hello.context_index == 5);
	tern_wire_put_hello(written, &hello);
	cr_assert_arr_eq(written, packet, TERN_HELLO_SIGNED_SIZE);
	packet[TERN_HELLO_SIGNED_SIZE - 1 - TERN_ADDR_MAX] = TERN_ADDR_MAX;
	cr_assert(tern_wire_get_hello(packet, len, &hello) && !hello.context_index);
}

Test(wire_1, reset)
{
	struct tern_reset reset;

	load_packet("01 05 2d00" ID_HEX "efcdab8967452301 40420f0000000000" NAME_HEX,
		    TERN_PKT_RESET);
	cr_assert(tern_wire_get_reset(packet, len, &reset));
	cr_assert(reset.incarnation == 0x0123456789abcdef && reset.age_ns == TERN_MS);
	expect_name(&reset.name);
	tern_wire_put_reset(written, &reset);
	cr_assert_arr_eq(written, packet, len);
	cr_assert_not(tern_wire_get_reset(packet, len - 1, &reset));
}

Test(wire_1, data_with_bulk_then_records_then_padding)
{
	const uint8_t *at = packet + TERN_HEADER_SIZE;
	struct tern_frame frame;
	struct tern_bulk bulk;

	load_packet("01 06 3e00" ID_HEX HEADER_HEX("2300") "01 0d00 f0ffffff 000000000100 616263"
							   "02 0200 6869  02 0000  00ff",
		    TERN_PKT_DATA);
	read_header(TERN_HDR_RECORDS | TERN_HDR_MORE | TERN_HDR_ECHO);
	cr_assert(tern_wire_check_frames(at, len - TERN_HEADER_SIZE, TERN_HDR_RECORDS));

	cr_assert(tern_wire_next_frame(&at, packet + len, &frame) && tern_wire_is_bulk(frame.type));
	tern_wire_get_bulk(&frame, &bulk);
	cr_assert(bulk.id == 0xfffffff0 && bulk.offset == UINT64_C(1) << 32 && !bulk.withdrawn);
	cr_assert(bulk.len == 3 && !memcmp(bulk.data, "abc", 3));
	cr_assert(tern_wire_next_frame(&at, packet + len, &frame));
	cr_assert(frame.type == TERN_REC_SHORT && frame.len == 2 && !memcmp(frame.body, "hi", 2));
	cr_assert(tern_wire_next_frame(&at, packet + len, &frame) && !frame.len);
	cr_assert_not(tern_wire_next_frame(&at, packet + len, &frame));
}

Test(wire_1, withdrawn_bulk)
{
	const struct tern_bulk bulk = { .id = 7, .offset = 256, .withdrawn = true };
	uint8_t *at = written;

	load_packet("01 06 3100" ID_HEX HEADER_HEX("c800") "81 0a00 07000000 000100000000",
		    TERN_PKT_DATA);
	read_header(TERN_HDR_RESEND | TERN_HDR_GAPS | TERN_HDR_STALLED);
	cr_assert(tern_wire_check_frames(packet + TERN_HEADER_SIZE, len - TERN_HEADER_SIZE, 0));
	tern_wire_put_bulk_head(&at, &bulk);
	cr_assert_arr_eq(written, packet + TERN_HEADER_SIZE, at - written);
}

Test(wire_1, the_last_fragment_of_a_packet)
{
	struct tern_fragment fragment;

	load_packet("01 07 2b00" ID_HEX HEADER_HEX("1000") "b307 0200 78797a", TERN_PKT_FRAGMENT);
	read_header(TERN_HDR_PROBE);
	cr_assert(tern_wire_get_fragment(packet + TERN_HEADER_SIZE, len - TERN_HEADER_SIZE,
					 TERN_HEADER_SIZE, &fragment));
	cr_assert(fragment.body_len == 2 * 984 + 3 && fragment.index == 2 && fragment.len == 3);
	tern_wire_put_fragment(written + TERN_HEADER_SIZE, &fragment);
	cr_assert_arr_eq(written, packet, len);
	cr_assert_not(
		tern_wire_get_fragment(packet + TERN_HEADER_SIZE, 6, TERN_HEADER_SIZE, &fragment));
}

#define CONTROL_HEX(type)                                                                          \
	"01" type                                                                                  \
	"4600" ID_HEX HEADER_HEX("0400") "0100 0200 0300 c005 02 0100 0300 0500 0001" NAME_HEX

Test(wire_1, control_packets_with_ranges_across_the_wrap)
{
	static const struct {
		const char *hex;
		uint8_t type;
	} packets[] = {
		{ CONTROL_HEX("08"), TERN_PKT_ACK },
		{ CONTROL_HEX("09"), TERN_PKT_GOODBYE },
		{ CONTROL_HEX("0a"), TERN_PKT_GOODBYE_ACK },
		{ CONTROL_HEX("0b"), TERN_PKT_RETIRE },
		{ CONTROL_HEX("0c"), TERN_PKT_RETIRE_YES },
		{ CONTROL_HEX("0d"), TERN_PKT_RETIRE_NO },
	};
	const struct tern_range expected[] = { { 0xffffffff, 1 }, { 3, 254 } };
	struct tern_range ranges[TERN_RANGES_MAX];
	struct tern_control control;

	for (size_t i = 0; i < TERN_COUNT_OF(packets); i++) {
		load_packet(packets[i].hex, packets[i].type);

		uint32_t ack = read_header(TERN_HDR_ACK_NOW).ack;

		cr_assert(tern_wire_get_control(packet, len, ack, &control, ranges));
		cr_assert(control.marked_pkts == 1 && control.spurious_resends == 2 &&
			  control.spurious_probes == 3 && control.probed_size == 1472 &&
			  control.range_count == 2);
		cr_assert_arr_eq(control.ranges, expected, sizeof(expected));
		expect_name(&control.name);
		tern_wire_put_control(written, ack, &control);
		cr_assert_arr_eq(written, packet, len);
		for (size_t cut = 0; cut < len; cut++)
			cr_assert_not(tern_wire_get_control(packet, cut, ack, &control, ranges));
	}
}

Test(wire_1, the_id_on_packets_joins_both_halves)
{
	cr_assert_eq(tern_wire_pair_id(0x1000000005, 0x0300000009), 0x1600000005);
}

Test(wire, frames_that_are_cut_or_out_of_place_are_refused)
{
	static const struct {
		const char *hex;
		uint16_t flags;
	} bodies[] = {
		{ "02 00", TERN_HDR_RECORDS },
		{ "02 0200 68", TERN_HDR_RECORDS },
		{ "02 0000", 0 },
		{ "00", TERN_HDR_RECORDS },
		{ "01 0900 07000000 0001000000", 0 },
		{ "02 0000 01 0a00 07000000 000100000000", TERN_HDR_RECORDS },
	};

	for (size_t i = 0; i < TERN_COUNT_OF(bodies); i++) {
		load(bodies[i].hex);
		cr_expect_not(tern_wire_check_frames(packet, len, bodies[i].flags), "%s",
			      bodies[i].hex);
	}
}

Test(wire, ranges_that_are_empty_or_descend_are_refused)
{
	struct tern_range ranges[TERN_RANGES_MAX];
	struct tern_control control;

	load("01 08 3200" ID_HEX HEADER_HEX("0000") "0000 0000 0000 0000 01 0300 0300 00");
	cr_assert_not(tern_wire_get_control(packet, len, 0, &control, ranges));
	load("01 08 3600" ID_HEX HEADER_HEX(
		"0000") "0000 0000 0000 0000 02 0300 0500 0100 0200 00");
	cr_assert_not(tern_wire_get_control(packet, len, 0, &control, ranges));
}

static void put_bulk_packet(uint8_t *start, uint32_t seq, uint32_t stamp, uint64_t offset)
{
	uint8_t *at = start + TERN_HEADER_SIZE;

	tern_wire_put_prefix(start, TERN_PKT_DATA, TERN_HEADER_SIZE + TERN_BULK_HEAD_SIZE, 7);
	tern_wire_put_header(start, &(struct tern_header){ .seq = seq, .stamp = stamp });
	tern_wire_put_bulk_head(&at, &(struct tern_bulk){ .id = 3, .offset = offset });
}

Test(wire, a_follower_differs_only_in_its_number_stamp_and_offset)
{
	uint8_t leader[TERN_HEADER_SIZE + TERN_BULK_HEAD_SIZE], next[sizeof(leader)];

	put_bulk_packet(leader, UINT32_MAX, 5, 0);
	put_bulk_packet(next, 0, 6, 1000);
	cr_assert(tern_wire_follows(leader, next));
	for (size_t at = 0; at < sizeof(next); at++) {
		bool is_stamp = at >= 24 && at < 28, is_offset = at >= 43;

		next[at] ^= 1;
		cr_assert_eq(tern_wire_follows(leader, next), is_stamp || is_offset, "byte %zu",
			     at);
		next[at] ^= 1;
	}
}
