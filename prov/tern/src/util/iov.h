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
 * Describes len bytes from offset on in slice, which has room for count pieces, and returns how
 * many it used. Bytes past the vector's end are left out.
 */
size_t tern_iov_slice(struct iovec *slice, const struct iovec *iov, size_t count, uint64_t offset,
		      uint64_t len);

void tern_iov_read_pieces(void *to, const struct iovec *iov, size_t count, uint64_t offset,
			  size_t len);
void tern_iov_write_pieces(const struct iovec *iov, size_t count, uint64_t offset, const void *from,
			   size_t len);

/* Both copies stop at the vector's end. */
static inline void tern_iov_read(void *to, const struct iovec *iov, size_t count, uint64_t offset,
				 size_t len)
{
	if (tern_likely(count && len && offset + len <= iov->iov_len))
		memcpy(to, (const char *)iov->iov_base + offset, len);
	else
		tern_iov_read_pieces(to, iov, count, offset, len);
}

static inline void tern_iov_write(const struct iovec *iov, size_t count, uint64_t offset,
				  const void *from, size_t len)
{
	if (tern_likely(count && len && offset + len <= iov->iov_len))
		memcpy((char *)iov->iov_base + offset, from, len);
	else
		tern_iov_write_pieces(iov, count, offset, from, len);
}
