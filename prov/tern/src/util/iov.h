/* Copies between flat memory and I/O vectors. */
#pragma once
#include <string.h>
#include <sys/uio.h>

#include "util/base.h"

/* The vector's length in bytes, or UINT64_MAX if the sum overflows. */
static inline uint64_t tern_iov_len(const struct iovec *iov, size_t count)
{
	uint64_t len = 0;

	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(len, iov[i].iov_len, &len))
			return UINT64_MAX;
	return len;
}

/*
 * Fills slice, which has room for count entries, to describe len bytes from offset on. Returns the
 * number of entries used. Bytes past the vector's end are left out.
 */
size_t tern_iov_slice(struct iovec *slice, const struct iovec *iov, size_t count, uint64_t offset,
		      uint64_t len);

void tern_iov_read_segments(void *to, const struct iovec *iov, size_t count, uint64_t offset,
			    size_t len);
void tern_iov_write_segments(const struct iovec *iov, size_t count, uint64_t offset,
			     const void *from, size_t len);

/* Both copies stop at the vector's end. */
static inline void tern_iov_read(void *to, const struct iovec *iov, size_t count, uint64_t offset,
				 size_t len)
{
	if (tern_likely(count && len && offset + len <= iov->iov_len))
		memcpy(to, (const char *)iov->iov_base + offset, len);
	else
		tern_iov_read_segments(to, iov, count, offset, len);
}

#define TERN_CACHE_LINE 64
#define TERN_PREFETCH_AHEAD 2048

/* The address to prefetch may lie outside the buffer, so it is not made by adding to a pointer. */
static inline void tern_copy_line(char *to, const char *from)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	__builtin_prefetch((const void *)((uintptr_t)from + TERN_PREFETCH_AHEAD));
	memcpy(to, from, TERN_CACHE_LINE);
}

/*
 * tern_iov_read for one of many consecutive reads of memory that may be cold. The processor's own
 * prefetching stops at each page, and starts too late for the copy of one packet.
 */
static inline void tern_iov_stream(void *to, const struct iovec *iov, size_t count, uint64_t offset,
				   size_t len)
{
	size_t last = len - TERN_CACHE_LINE;
	const char *from;

	if (!count || len < TERN_CACHE_LINE || offset + len > iov->iov_len) {
		tern_iov_read(to, iov, count, offset, len);
		return;
	}
	from = (const char *)iov->iov_base + offset;
	/* The first and last copies overlap those between, whose stores are aligned. */
	tern_copy_line(to, from);
	for (size_t at = TERN_CACHE_LINE - (uintptr_t)to % TERN_CACHE_LINE; at < last;
	     at += TERN_CACHE_LINE)
		tern_copy_line((char *)to + at, from + at);
	memcpy((char *)to + last, from + last, TERN_CACHE_LINE);
}

static inline void tern_iov_write(const struct iovec *iov, size_t count, uint64_t offset,
				  const void *from, size_t len)
{
	if (tern_likely(count && len && offset + len <= iov->iov_len))
		memcpy((char *)iov->iov_base + offset, from, len);
	else
		tern_iov_write_segments(iov, count, offset, from, len);
}
