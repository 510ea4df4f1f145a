#include "sim/buffer.h"

#include <sanitizer/asan_interface.h>
#include <string.h>

#include "sim/memory.h"
#include "sim/world.h"

#define PERIOD 65521 /* a prime, so that no likely misplacement maps a pattern onto itself */
#define GUARD_BYTES 8
#define SCRIBBLE 0x5c
#define QUARANTINE_BYTES (16 << 20)

struct sim_block {
	struct sim_block *next;
	size_t size;
	uint32_t pattern;
	uint8_t bytes[];
};

static struct sim_block *quarantine;
static size_t quarantined_bytes;

/* The pattern's bytes from offset on; *len is cut to how many lie in a row. */
static const uint8_t *pattern_at(uint32_t pattern, size_t offset, size_t *len)
{
	static uint8_t bytes[PERIOD];
	static uint32_t state;
	size_t start = (pattern * UINT64_C(40503) + offset) % PERIOD;

	if (!state) {
		for (size_t i = 0; i < PERIOD; i++) {
			state = state * 1664525 + 1013904223;
			bytes[i] = state >> 24;
		}
	}
	*len = tern_min(*len, PERIOD - start);
	return &bytes[start];
}

static bool is_scribble(const uint8_t *bytes, size_t len)
{
	return bytes[0] == SCRIBBLE && !memcmp(bytes, bytes + 1, len - 1);
}

void sim_split(size_t len, size_t count, size_t *parts)
{
	for (size_t i = 0; i < count; i++) {
		parts[i] = i + 1 < count ? sim_between(0, len) : len;
		len -= parts[i];
	}
}

void sim_buffer_open(struct sim_buffer *buffer, size_t len, size_t segments, uint32_t pattern)
{
	size_t count = segments || !len ? segments : 1;
	size_t size = len + (count + 1) * GUARD_BYTES;
	struct sim_block *block = sim_alloc(sizeof(*block) + size);
	uint8_t *at = block->bytes;
	size_t parts[TERN_IOV_LIMIT];

	*block = (struct sim_block){ .size = size, .pattern = pattern };
	*buffer = (struct sim_buffer){ .block = block, .len = len, .count = count };
	sim_split(len, count, parts);
	for (size_t i = 0; i < count; i++) {
		memset(at, SCRIBBLE, GUARD_BYTES);
		buffer->iov[i] = (struct iovec){ at + GUARD_BYTES, parts[i] };
		at += GUARD_BYTES + parts[i];
	}
	memset(at, SCRIBBLE, GUARD_BYTES);
	sim_buffer_refill(buffer);
}

void sim_buffer_refill(struct sim_buffer *buffer)
{
	size_t offset = 0;

	for (size_t i = 0; i < buffer->count; i++) {
		void *at = buffer->iov[i].iov_base;

		for (size_t left = buffer->iov[i].iov_len, run; (run = left); left -= run) {
			const uint8_t *from = pattern_at(buffer->block->pattern, offset, &run);

			at = mempcpy(at, from, run);
			offset += run;
		}
	}
}

bool sim_buffer_untouched(const struct sim_buffer *buffer, size_t offset, size_t len)
{
	return sim_buffer_holds(buffer, offset, len, buffer->block->pattern, offset);
}

bool sim_buffer_holds(const struct sim_buffer *buffer, size_t offset, size_t len, uint32_t pattern,
		      size_t pattern_offset)
{
	for (size_t i = 0; i < buffer->count; offset -= buffer->iov[i++].iov_len) {
		while (len && offset < buffer->iov[i].iov_len) {
			size_t run = tern_min(len, buffer->iov[i].iov_len - offset);
			const uint8_t *expected = pattern_at(pattern, pattern_offset, &run);

			if (memcmp((uint8_t *)buffer->iov[i].iov_base + offset, expected, run) != 0)
				return false;
			offset += run;
			pattern_offset += run;
			len -= run;
		}
		if (!len)
			break;
	}
	return !len;
}

void sim_buffer_release(struct sim_buffer *buffer)
{
	struct sim_block *block = buffer->block;

	if (!block)
		return;

	bool guarded = is_scribble(block->bytes, GUARD_BYTES);

	for (size_t i = 0; i < buffer->count; i++)
		guarded &= is_scribble((uint8_t *)buffer->iov[i].iov_base + buffer->iov[i].iov_len,
				       GUARD_BYTES);
	SIM_CHECK(guarded, "a byte next to the buffer of #%u was written", block->pattern);
	if (quarantined_bytes > QUARANTINE_BYTES)
		sim_buffers_audit();
	memset(block->bytes, SCRIBBLE, block->size);
	ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
	block->next = quarantine;
	quarantine = block;
	quarantined_bytes += block->size;
	buffer->block = NULL;
}

void sim_buffers_audit(void)
{
	while (quarantine) {
		struct sim_block *block = quarantine;

		ASAN_UNPOISON_MEMORY_REGION(block->bytes, block->size);
		SIM_CHECK(is_scribble(block->bytes, block->size),
			  "the buffer of #%u was written after its release", block->pattern);
		quarantine = block->next;
		sim_free(block);
	}
	quarantined_bytes = 0;
}
