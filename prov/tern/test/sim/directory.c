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

	return indices[sim_below(list_indices(directory, host, indices))];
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

void sim_directory_init(struct sim_directory *directory, bool starts_empty)
{
	*directory = (struct sim_directory){ .base = { lookup, reverse, &directory->edits },
					     .starts_empty = starts_empty };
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
