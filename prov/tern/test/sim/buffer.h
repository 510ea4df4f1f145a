/*
 * Application buffers, in segments with guards between them. They hold patterns: endless strings of
 * random bytes, each named by a number.
 */
#pragma once
#include <sys/uio.h>

#include "ops/limits.h"
#include "util/base.h"

struct sim_buffer {
	struct sim_block *block; /* NULL once released */
	size_t len, count;
	struct iovec iov[TERN_IOV_LIMIT];
};

/* Cuts len at random into count parts, which may be empty. */
void sim_split(size_t len, size_t count, size_t *parts);

void sim_buffer_open(struct sim_buffer *buffer, size_t len, size_t segments, uint32_t pattern);

/* Both refer to the pattern that the buffer was opened with. */
void sim_buffer_refill(struct sim_buffer *buffer);
bool sim_buffer_untouched(const struct sim_buffer *buffer, size_t offset, size_t len);

/* Whether the len bytes at offset are the pattern's, from its byte pattern_offset on. */
bool sim_buffer_holds(const struct sim_buffer *buffer, size_t offset, size_t len, uint32_t pattern,
		      size_t pattern_offset);

/* Checks the guards and scribbles on the buffer, so that a later read shows. Harmless twice. */
void sim_buffer_release(struct sim_buffer *buffer);

/* Checks that no buffer was written after its release, and frees them. */
void sim_buffers_audit(void);
