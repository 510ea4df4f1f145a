/* The input is a datagram. Whatever a reader accepts lies inside it, and is written back alike. */
#include "transport/wire.h"
#include "fuzz/fuzz.h"
#include "ops/record.h"

static uint8_t copy[TERN_DATAGRAM_MAX];

static void check_frame(const struct tern_frame *frame)
{
	const uint8_t *end = frame->body + frame->len;
	struct tern_record record;
	struct tern_bulk bulk;
	uint8_t *at = copy;

	if (tern_wire_is_bulk(frame->type)) {
		tern_wire_get_bulk(frame, &bulk);
		tern_wire_put_bulk_head(&at, &bulk);
		assert(bulk.data + bulk.len == end);
		assert(!memcmp(copy, frame->body - TERN_FRAME_HEAD_SIZE, TERN_BULK_HEAD_SIZE));
	} else if (tern_record_read(frame, &record)) {
		at = tern_record_write(copy, &record);
		assert(record.payload == frame->body + (at - copy));
		assert(record.payload <= end && record.payload + record.payload_len == end);
		assert(!memcmp(copy, frame->body, at - copy));
	}
}

static void check_body(const uint8_t *body, size_t len, uint16_t flags)
{
	struct tern_frame frame;
	struct tern_fragment fragment;

	if (tern_wire_get_fragment(body, len, TERN_HEADER_SIZE, &fragment)) {
		assert(fragment.index * TERN_FRAGMENT_SIZE(TERN_HEADER_SIZE) + fragment.len <=
		       fragment.body_len);
		tern_wire_put_fragment(copy, &fragment);
		assert(!memcmp(copy, body, len));
	}
	if (!tern_wire_check_frames(body, len, flags))
		return;
	for (const uint8_t *at = body; tern_wire_next_frame(&at, body + len, &frame);) {
		assert(at <= body + len);
		check_frame(&frame);
	}
}

static void expect_copy(const uint8_t *packet, const uint8_t *end)
{
	assert(!memcmp(copy + TERN_PREFIX_SIZE, packet + TERN_PREFIX_SIZE,
		       end - packet - TERN_PREFIX_SIZE));
}

static void check_challenge(const uint8_t *tail, size_t len)
{
	struct tern_challenge challenge;

	if (tern_wire_get_challenge(tail, len, &challenge)) {
		size_t used = tern_wire_put_challenge(copy, &challenge);

		assert(used <= len && used <= TERN_CHALLENGE_MAX && !memcmp(copy, tail, used));
	}
}

/* Every reader gets every packet, whatever its type. */
static void check_packet(const uint8_t *packet, size_t len)
{
	struct tern_range ranges[TERN_RANGES_MAX];
	struct tern_control control;
	struct tern_header header;
	struct tern_hello hello;
	struct tern_reset reset;
	struct tern_key_share share;
	struct tern_query query;

	if (tern_wire_get_share(packet, len, &share)) {
		tern_wire_put_share(copy, &share);
		assert(!memcmp(copy + TERN_HELLO_SIZE, packet + TERN_HELLO_SIZE,
			       TERN_ADDRESSEE_OFFSET - TERN_HELLO_SIZE));
	}
	if (tern_wire_get_query(packet, len, &query)) {
		tern_wire_put_query(copy, &query);
		expect_copy(packet, query.name.bytes + query.name.len);
	}
	if (tern_wire_get_hello(packet, len, &hello)) {
		tern_wire_put_hello(copy, &hello);
		expect_copy(packet, hello.name.bytes + hello.name.len);
	}
	if (tern_wire_get_reset(packet, len, &reset)) {
		tern_wire_put_reset(copy, &reset);
		expect_copy(packet, reset.name.bytes + reset.name.len);
	}
	if (!tern_wire_get_header(packet, len, &header))
		return;
	if (tern_wire_get_control(packet, len, header.ack, &control, ranges)) {
		tern_wire_put_header(copy, &header);
		tern_wire_put_control(copy, header.ack, &control);
		expect_copy(packet, packet + tern_wire_control_size(&control));
		check_challenge(packet + tern_wire_control_size(&control),
				len - tern_wire_control_size(&control));
	}
	check_body(packet + TERN_HEADER_SIZE, len - TERN_HEADER_SIZE, header.flags);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tern_prefix prefix;
	uint64_t quoted_id;
	bool quotes = tern_wire_get_quoted_id(data, size, &quoted_id);

	if (!tern_wire_get_prefix(data, size, &prefix))
		return 0;
	assert(quotes && quoted_id == prefix.id);

	/* On its own, so that AddressSanitizer sees a read of what follows it. */
	uint8_t *packet = malloc(prefix.len);

	assert(packet);
	check_packet(memcpy(packet, data, prefix.len), prefix.len);
	free(packet);
	return 0;
}
