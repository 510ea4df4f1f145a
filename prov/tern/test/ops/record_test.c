/* Records of wire version 1, byte for byte. Every later decoder must read them alike. */
#include "ops/record.h"

#include <criterion/criterion.h>
#include <sodium.h>

#include "ops/atomic_table.h"

#define TAG_HEX "0807060504030201"
#define TAG 0x0102030405060708
#define DATA_HEX "f8f7f6f5f4f3f2f1"
#define DATA 0xf1f2f3f4f5f6f7f8
#define RANGE_HEX "2a00000000000000 0010000000000080 080000000000"
#define RANGE                                                                                      \
	{                                                                                          \
		.key = 42, .addr = 0x8000000000001000, .len = 8                                    \
	}

/* Each is a frame's type and body. Static, so that padding is zero. */
static const struct {
	const char *hex;
	struct tern_record record;
} samples[] = {
	{ "02", { .type = TERN_REC_SHORT } },
	{ "32" TAG_HEX DATA_HEX "6869",
	  { .type = TERN_REC_SHORT | TERN_REC_TAGGED | TERN_REC_HAS_DATA,
	    .tag = TAG,
	    .data = DATA,
	    .len = 2,
	    .payload_len = 2 } },
	{ "13" TAG_HEX "f0ffff7f 000000000200 00f00000 616263",
	  { .type = TERN_REC_LONG | TERN_REC_TAGGED,
	    .tag = TAG,
	    .id = 0x7ffffff0,
	    .len = UINT64_C(2) << 32,
	    .eager_len = 60 << 10,
	    .payload_len = 3 } },
	{ "83 01000000 000100000000 00010000",
	  { .type = TERN_REC_LONG | TERN_FRAME_WITHDRAWN, .id = 1, .len = 256, .eager_len = 256 } },
	{ "04 05000000 ffffffffffff",
	  { .type = TERN_REC_GRANT, .id = 5, .len = TERN_MAX_MSG_SIZE } },
	{ "05 80010000 00000100", { .type = TERN_REC_CREDIT, .credit = { 384, 65536 } } },
	{ "06 01000000 02000000", { .type = TERN_REC_RETURN, .credit = { 1, 2 } } },
	{ "27" DATA_HEX "06000000 02" RANGE_HEX RANGE_HEX "0102",
	  { .type = TERN_REC_WRITE | TERN_REC_HAS_DATA,
	    .data = DATA,
	    .id = 6,
	    .range_count = 2,
	    .ranges = { RANGE, RANGE },
	    .len = 16,
	    .payload_len = 2 } },
	{ "08 07000000 01" RANGE_HEX,
	  { .type = TERN_REC_READ, .id = 7, .range_count = 1, .ranges = { RANGE }, .len = 8 } },
	{ "09 08000000 02 07 0c 01" RANGE_HEX TAG_HEX DATA_HEX,
	  { .type = TERN_REC_ATOMIC,
	    .id = 8,
	    .form = TERN_ATOMIC_COMPARE,
	    .datatype = FI_UINT64,
	    .op = FI_CSWAP,
	    .range_count = 1,
	    .ranges = { RANGE },
	    .len = 8,
	    .payload_len = 16 } },
	{ "0a 09000000 00 ff",
	  { .type = TERN_REC_REPLY, .id = 9, .status = TERN_STATUS_DONE, .payload_len = 1 } },
	{ "0a 00000000 01", { .type = TERN_REC_REPLY, .status = TERN_STATUS_STREAMING } },
	{ "0a 00000000 02", { .type = TERN_REC_REPLY, .status = TERN_STATUS_BAD_KEY } },
	{ "0a 00000000 03", { .type = TERN_REC_REPLY, .status = TERN_STATUS_BAD_RANGE } },
	{ "0a 00000000 04", { .type = TERN_REC_REPLY, .status = TERN_STATUS_BAD_ACCESS } },
	{ "0a 00000000 05", { .type = TERN_REC_REPLY, .status = TERN_STATUS_UNSUPPORTED } },
	{ "0a 00000000 06", { .type = TERN_REC_REPLY, .status = TERN_STATUS_WITHDRAWN } },
};

static struct tern_frame frame_of(const char *hex)
{
	static uint8_t bytes[256];
	size_t len;

	cr_assert_eq(sodium_hex2bin(bytes, sizeof(bytes), hex, strlen(hex), " ", &len, NULL), 0);
	return (struct tern_frame){ bytes[0], len - 1, bytes + 1 };
}

Test(wire_1, every_kind_of_record)
{
	for (size_t i = 0; i < TERN_COUNT_OF(samples); i++) {
		struct tern_frame frame = frame_of(samples[i].hex);
		size_t fields_len = frame.len - samples[i].record.payload_len;
		uint8_t fields[TERN_RECORD_FIELDS_MAX];
		struct tern_record record;

		memset(&record, 0, sizeof(record));
		cr_assert(tern_record_read(&frame, &record), "%s", samples[i].hex);
		cr_assert_eq(record.payload, frame.body + fields_len);
		record.payload = NULL;
		cr_assert_arr_eq(&record, &samples[i].record, sizeof(record), "%s", samples[i].hex);
		cr_assert_eq(tern_record_write(fields, &record), fields + fields_len);
		cr_assert_arr_eq(fields, frame.body, fields_len);
		for (frame.len = 0; frame.len < fields_len; frame.len++)
			cr_assert_not(tern_record_read(&frame, &record), "%s", samples[i].hex);
	}
}

Test(record, impossible_kinds_ids_and_lengths_are_refused)
{
	static const char *const impossible[] = {
		"0d",
		"04 00000080 010000000000",
		"03 01000000 010000000000 02000000",
		"03 01000000 080000000000 01000000 6162",
		"08 01000000 05" RANGE_HEX RANGE_HEX RANGE_HEX RANGE_HEX RANGE_HEX,
		"08 01000000 02" RANGE_HEX TAG_HEX TAG_HEX "ffffffffffff",
		"07 01000000 01" RANGE_HEX TAG_HEX "09",
	};
	struct tern_record record;

	for (size_t i = 0; i < TERN_COUNT_OF(impossible); i++) {
		struct tern_frame frame = frame_of(impossible[i]);

		cr_expect_not(tern_record_read(&frame, &record), "%s", impossible[i]);
	}
}
