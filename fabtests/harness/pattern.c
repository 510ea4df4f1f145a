#include "harness/pattern.h"

#include <string.h>

/* Odd, so that its multiples visit every value: 2^64 over the golden ratio. */
#define STEP UINT64_C(0x9e3779b97f4a7c15)

uint64_t scramble(uint64_t value)
{
	for (int round = 0; round < 3; round++) {
		value = (value + 1) * STEP;
		value ^= value >> 29;
	}
	return value;
}

void pattern_fill(void *buf, size_t len, uint64_t seed)
{
	uint64_t word = scramble(seed);
	size_t at = 0;

	for (; len - at >= sizeof(word); at += sizeof(word), word += STEP)
		memcpy((char *)buf + at, &word, sizeof(word));
	memcpy((char *)buf + at, &word, len - at);
}

void pattern_check(const char *where, const void *buf, size_t len, uint64_t seed)
{
	uint64_t word = scramble(seed), found;
	size_t at = 0;

	for (; len - at >= sizeof(word); at += sizeof(word), word += STEP) {
		memcpy(&found, (const char *)buf + at, sizeof(found));
		if (found != word)
			break;
	}
	if (len - at >= sizeof(word) || memcmp((const char *)buf + at, &word, len - at) != 0)
		fail_at(where, "wrong data near byte %zu of %zu, seed %llu", at, len,
			(unsigned long long)seed);
}

void zero_check(const char *where, const void *buf, size_t len)
{
	const uint8_t *bytes = buf;

	for (size_t at = 0; at < len; at++)
		if (bytes[at])
			fail_at(where, "byte %zu of %zu was written", at, len);
}
