#include "sim/directory.h"

static const struct sim_directory *directory_of(const struct tern_directory *base)
{
	return tern_container_of(base, struct sim_directory, base);
}

static uint32_t find_change(const struct sim_directory *directory, fi_addr_t index)
{
	uint32_t i = 0;

	while (i < directory->change_count && directory->changes[i].index != index)
		i++;
	return i;
}

struct sim_host *sim_directory_host(const struct sim_directory *directory, fi_addr_t index)
{
	uint32_t i = find_change(directory, index);

	if (i < directory->change_count)
		return directory->changes[i].host;
	if (directory->starts_empty || index >= sim_network.host_count)
		return NULL;
	return &sim_network.hosts[index];
}

/* Never empty: the indices end with FI_ADDR_NOTAVAIL, which is not counted. */
static size_t list_indices(const struct sim_directory *directory, const struct sim_host *host,
			   fi_addr_t *indices)
{
	size_t count = 0;

	if (sim_directory_host(directory, host->index) == host)
		indices[count++] = host->index;
	for (uint32_t i = 0; i < directory->change_count; i++)
		if (directory->changes[i].host == host)
			indices[count++] = directory->changes[i].index;
	indices[count] = FI_ADDR_NOTAVAIL;
	return count;
}

fi_addr_t sim_directory_draw(const struct sim_directory *directory, const struct sim_host *host)
{
	fi_addr_t indices[SIM_DIRECTORY_CHANGES + 2];
	size_t count = list_indices(directory, sim_directory_first(directory, host), indices);

	return fi_rx_addr(indices[sim_below(count)], sim_directory_context(directory, host),
			  SIM_CONTEXT_BITS);
}

static bool lookup(const struct tern_directory *base, fi_addr_t index, struct tern_addr *addr)
{
	const struct sim_host *host = sim_directory_host(directory_of(base), index);

	if (host)
		*addr = host->addr;
	return host;
}

static fi_addr_t reverse(const struct tern_directory *base, const struct tern_addr *addr)
{
	const struct sim_host *host = sim_host_named(addr);
	fi_addr_t indices[SIM_DIRECTORY_CHANGES + 2];

	SIM_CHECK(host, "looking up a name that was never imported");
	list_indices(directory_of(base), host, indices);
	return indices[0];
}

static bool shift(struct tern_addr *addr, int contexts)
{
	const struct sim_host *host = sim_host_named(addr);
	int64_t index = host ? (int64_t)host->index + contexts : -1;

	if (index < 0 || index >= sim_network.host_count)
		return false;
	*addr = sim_network.hosts[index].addr;
	return true;
}

void sim_directory_init(struct sim_directory *directory, bool starts_empty, uint8_t contexts)
{
	*directory = (struct sim_directory){
		.base = { .lookup = lookup, .reverse = reverse, .changes = &directory->edits },
		.starts_empty = starts_empty,
		.contexts = tern_max(contexts, 1)
	};
	if (contexts > 1) {
		directory->base.context_bits = SIM_CONTEXT_BITS;
		directory->base.shift = shift;
	}
}

void sim_directory_set(struct sim_directory *directory, fi_addr_t index, struct sim_host *host)
{
	uint32_t i = find_change(directory, index);

	if (i == SIM_DIRECTORY_CHANGES)
		return;
	directory->change_count += i == directory->change_count;
	directory->changes[i].index = index;
	directory->changes[i].host = host;
	directory->edits++;
}
