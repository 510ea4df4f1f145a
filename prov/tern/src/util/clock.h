/* The system's clocks. For api/ and link/ only: the layers between are handed a clock. */
#pragma once
#include <time.h>

#include "util/base.h"

static inline uint64_t tern_clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * TERN_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t tern_clock_ns(void)
{
	return tern_clock_read_ns(CLOCK_MONOTONIC);
}
