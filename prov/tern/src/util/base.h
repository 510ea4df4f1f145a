/* Small macros and helpers that every layer uses. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define tern_container_of(ptr, type, field) ((type *)((char *)(ptr)-offsetof(type, field)))
#define TERN_IS_LAST_MEMBER(type, field)                                                           \
	(offsetof(type, field) + sizeof(((type *)0)->field) == sizeof(type))
#define TERN_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define tern_likely(condition) __builtin_expect(!!(condition), 1)
#define tern_unlikely(condition) __builtin_expect(!!(condition), 0)

/* For steps of every message, which compilers otherwise inline only while they have few callers. */
#define TERN_HOT_INLINE inline __attribute__((always_inline))

/* A cache of freed memory would hide use after free from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define TERN_CACHING 0
#elif defined(__has_feature)
#define TERN_CACHING (!__has_feature(address_sanitizer))
#else
#define TERN_CACHING 1
#endif

#define TERN_US UINT64_C(1000)
#define TERN_MS (1000 * TERN_US)
#define TERN_SECOND (1000 * TERN_MS)
#define TERN_NEVER UINT64_MAX

static inline uint64_t tern_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t tern_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* a - b, or 0 where that would be negative. */
static inline uint64_t tern_excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* Starts to take a cache line from other cores. The address need not be valid. */
static inline void tern_prefetch_for_writing(const void *line)
{
#ifdef __x86_64__
	/* The builtin is only a read, unless the compiler is told of a recent processor. */
	__asm__("prefetchw (%0)" : : "r"(line));
#else
	__builtin_prefetch(line, 1);
#endif
}
