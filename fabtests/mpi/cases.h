/* Each case is called on every rank, and aborts the job if anything is wrong. */
#pragma once
#include <mpi.h>

#include "harness/pattern.h"

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(function)                                                                             \
	{                                                                                          \
#function, function                                                                \
	}

/* Each list ends with a NULL name. */
extern const struct test_case point_to_point_cases[], collective_cases[], window_cases[],
	thread_cases[];

/* The ranks form a ring. */
extern int rank, ranks, left, right;

/* Zeroed; to be freed. */
void *allocate(size_t len);
void *allocate_pattern(size_t len, uint64_t seed);
