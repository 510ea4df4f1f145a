#include "util/iov.h"

/* The part of one iovec entry that lies in the range. Advances the range past that entry. */
static struct iovec take(const struct iovec *segment, uint64_t *offset, uint64_t *len)
{
	uint64_t skip = tern_min(*offset, segment->iov_len);
	uint64_t part = tern_min(segment->iov_len - skip, *len);

	*offset -= skip;
	*len -= part;
	/* In integers, because a region may start at NULL and span the address space. */
	return (struct iovec){ (void *)((uintptr_t)segment->iov_base + skip), part };
}

size_t tern_iov_slice(struct iovec *slice, const struct iovec *iov, size_t count, uint64_t offset,
		      uint64_t len)
{
	size_t used = 0;

	for (size_t i = 0; i < count && len; i++) {
		struct iovec part = take(&iov[i], &offset, &len);

		if (part.iov_len)
			slice[used++] = part;
	}
	return used;
}

void tern_iov_read_segments(void *to, const struct iovec *iov, size_t count, uint64_t offset,
			    size_t len)
{
	uint64_t left = len;

	for (size_t i = 0; i < count && left; i++) {
		char *at = (char *)to + (len - left);
		struct iovec part = take(&iov[i], &offset, &left);

		if (part.iov_len)
			memcpy(at, part.iov_base, part.iov_len);
	}
}

void tern_iov_write_segments(const struct iovec *iov, size_t count, uint64_t offset,
			     const void *from, size_t len)
{
	uint64_t left = len;

	for (size_t i = 0; i < count && left; i++) {
		const char *at = (const char *)from + (len - left);
		struct iovec part = take(&iov[i], &offset, &left);

		if (part.iov_len)
			memcpy(part.iov_base, at, part.iov_len);
	}
}
