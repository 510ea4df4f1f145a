/* Registered memory, each region for the use of one transfer or one stream of atomics. */
#pragma once
#include "sim/buffer.h"
#include "sim/process.h"

struct sim_region {
	struct tern_region base;
	struct sim_process *process; /* NULL unless it is open */
	struct tern_list link;
	struct sim_buffer buffer;
	uint32_t pattern; /* what it holds at first */
	struct tern_counter counter;
	void (*on_close)(struct sim_region *region); /* the last look at the memory; or NULL */
	void *user;
};

/* With no running process on the host, the region has a key but is never open. */
void sim_region_open(struct sim_region *region, struct sim_host *host, size_t len, uint64_t access);

void sim_region_close(struct sim_region *region);
void sim_regions_close(struct sim_process *process);
