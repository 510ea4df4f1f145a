#include "harness/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/pattern.h"

size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

struct buffer {
	struct buffer *next;
	_Alignas(max_align_t) char bytes[];
};

static struct buffer *buffers;

void *zeroed(size_t len)
{
	struct buffer *buffer = calloc(1, sizeof(*buffer) + len);

	CHECK(buffer);
	buffer->next = buffers;
	buffers = buffer;
	return buffer->bytes;
}

void *patterned(size_t len, uint64_t seed)
{
	void *buf = zeroed(len);

	pattern_fill(buf, len, seed);
	return buf;
}

void *mirrored(size_t len, size_t own_tail_len)
{
	char *buf = mmap(NULL, len + own_tail_len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int pages = memfd_create("mirror", MFD_CLOEXEC);

	CHECK(buf != MAP_FAILED && pages >= 0);
	OK(ftruncate(pages, MIRROR_PERIOD));
	for (size_t at = 0; at < len; at += MIRROR_PERIOD)
		CHECK(mmap(buf + at, len - at < MIRROR_PERIOD ? len - at : MIRROR_PERIOD,
			   PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, pages, 0) != MAP_FAILED);
	OK(mprotect(buf + len, own_tail_len, PROT_READ | PROT_WRITE));
	close(pages);
	return buf;
}

void forbid(void *buf, size_t len)
{
	OK(mprotect(buf, len, PROT_NONE));
}

void free_buffers(void)
{
	while (buffers) {
		struct buffer *next = buffers->next;

		free(buffers);
		buffers = next;
	}
}

bool sanitized(void)
{
	return __sanitizer_get_current_allocated_bytes != NULL;
}

size_t heap_bytes(void)
{
	struct mallinfo2 heap;

	if (sanitized())
		return __sanitizer_get_current_allocated_bytes();
	heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

size_t status_bytes(const char *field)
{
	FILE *status = fopen("/proc/self/status", "re");
	size_t len = strlen(field), kib = 0;
	char line[256];

	CHECK(status);
	while (!kib && fgets(line, sizeof(line), status))
		if (strncmp(line, field, len) == 0 && line[len] == ':')
			kib = strtoul(line + len + 1, NULL, 10);
	fclose(status);
	CHECK(kib);
	return kib * KIB;
}
