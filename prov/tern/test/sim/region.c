#include "sim/region.h"

#include <string.h>

#include "sim/ledger.h"

void sim_region_open(struct sim_region *region, struct sim_host *host, size_t len, uint64_t access)
{
	struct sim_process *process = sim_process_on(host);
	uint32_t id = sim_ledger_draw_id();

	/* Keys that differ only in their high half, and addresses up to the very last. */
	region->base.key = (uint64_t)id << (id % 2 ? 32 : 0);
	region->base.base = sim_chance(0.5) ? 0 : UINT64_MAX - len - sim_scale(0, INT64_MAX);
	region->base.access = access;
	region->pattern = id;
	region->base.counter = &region->counter;
	if (!process || process->life != SIM_RUNNING)
		return;

	sim_buffer_open(&region->buffer, len, sim_between(1, TERN_IOV_LIMIT), id);
	memcpy(region->base.iov, region->buffer.iov, sizeof(region->base.iov));
	region->base.iov_count = region->buffer.count;
	SIM_CHECK(!tern_region_add(&process->region_table, &region->base), "a region is refused");
	region->process = process;
	tern_list_append(&process->regions, &region->link);
}

void sim_region_close(struct sim_region *region)
{
	struct sim_process *process = region->process;

	SIM_TRACE("%u closes region %" PRIx64, process->host->index, region->base.key);
	tern_region_remove(&process->region_table, &region->base);
	tern_list_remove(&region->link);
	/* The close may have failed transfers, but no success is waiting: each was read at once. */
	if (region->on_close)
		region->on_close(region);
	region->process = NULL;
	sim_buffer_release(&region->buffer);
	if (process->life == SIM_RUNNING)
		sim_process_poll(process);
}

void sim_regions_close(struct sim_process *process)
{
	while (!tern_list_empty(&process->regions))
		sim_region_close(tern_list_first(&process->regions, struct sim_region, link));
}
