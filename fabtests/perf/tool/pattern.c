#include "tool/pattern.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "common/fail.h"

#define WORD sizeof(uint64_t)

/* Odd multipliers, so that neighbouring messages and words differ already in their first byte. */
static uint64_t word_at(uint64_t number, size_t offset)
{
	return htole64((number + 1) * UINT64_C(0x9e3779b97f4a7c15) +
		       offset / WORD * UINT64_C(0xd1342543de82ef95));
}

void pattern_fill(char *buffer, size_t size, uint64_t number)
{
	size_t offset = 0;
	uint64_t word;

	for (; offset + WORD <= size; offset += WORD) {
		word = word_at(number, offset);
		memcpy(buffer + offset, &word, WORD);
	}
	word = word_at(number, offset);
	memcpy(buffer + offset, &word, size - offset);
}

void pattern_verify(const char *buffer, size_t size, uint64_t number)
{
	size_t offset = 0;
	uint64_t word;

	for (; offset + WORD <= size; offset += WORD) {
		word = word_at(number, offset);
		if (memcmp(buffer + offset, &word, WORD) != 0)
			break;
	}
	/* What is left is the last few bytes, or begins with a wrong word. */
	word = word_at(number, offset);
	for (size_t i = 0; i < WORD && offset + i < size; i++)
		if (buffer[offset + i] != ((const char *)&word)[i])
			fail("wrong data in message %" PRIu64 ", at byte %zu of %zu", number,
			     offset + i, size);
}

void pattern_verify_received(const struct slot *slot, size_t size, uint64_t number)
{
	if (slot->length != size)
		fail("message %" PRIu64 " has %zu bytes, not %zu", number, slot->length, size);
	pattern_verify(slot->buffer, size, number);
}
