/*
 * The heap of the code under test. The linker wraps malloc and its kin, to count what is held and
 * to make allocations fail; the simulator's own memory comes from the calls below instead.
 */
#pragma once
#include "util/base.h"

struct sim_memory {
	double failure_share;
	size_t blocks, bytes, peak_bytes;
	uint64_t allocations, failures;
	bool bypassed; /* while the simulator itself uses a container of util/ */
	void (*before_free)(const void *block, size_t size); /* or NULL */
};

extern struct sim_memory sim_memory;

/* Uninitialised. Cannot fail. */
void *sim_alloc(size_t size);
void sim_free(void *block);

/* Zeroed, and freed when the world closes. */
void *sim_keep(size_t size);
void sim_free_kept(void);
