/* An address vector in which index i names host i, but for a few changes. */
#pragma once
#include "ops/engine.h"
#include "sim/network.h"

#define SIM_DIRECTORY_CHANGES 8
#define SIM_CONTEXT_BITS 2

struct sim_directory {
	struct tern_directory base;
	_Atomic uint32_t edits;
	bool starts_empty;
	uint8_t contexts; /* so many hosts in a row are the contexts of one scalable endpoint */
	uint32_t change_count;
	struct {
		fi_addr_t index;
		struct sim_host *host;
	} changes[SIM_DIRECTORY_CHANGES];
};

void sim_directory_init(struct sim_directory *directory, bool starts_empty, uint8_t contexts);

/* The host's context index, and the first context of its endpoint, whose name that has. */
static inline uint8_t sim_directory_context(const struct sim_directory *directory,
					    const struct sim_host *host)
{
	return host->index % directory->contexts;
}

static inline const struct sim_host *sim_directory_first(const struct sim_directory *directory,
							 const struct sim_host *host)
{
	return host - sim_directory_context(directory, host);
}

/* Makes index name host, or nothing. Does nothing once too many indices have changed. */
void sim_directory_set(struct sim_directory *directory, fi_addr_t index, struct sim_host *host);

/* NULL if the index names nothing. */
struct sim_host *sim_directory_host(const struct sim_directory *directory, fi_addr_t index);

/* Any one of the addresses that name the host, or FI_ADDR_NOTAVAIL. */
fi_addr_t sim_directory_draw(const struct sim_directory *directory, const struct sim_host *host);
