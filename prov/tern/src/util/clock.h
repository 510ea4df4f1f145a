/* The system's monotonic clock. Not for ops/ and transport/, whose caller supplies the time. */
#pragma once
#include <time.h>

#include "util/base.h"

static inline uint64_t tern_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * TERN_SECOND + (uint64_t)now.tv_nsec;
}

/* The same clock as of the kernel's last tick, some milliseconds ago. It is cheaper to read. */
static inline uint64_t tern_coarse_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * TERN_SECOND + (uint64_t)now.tv_nsec;
}
