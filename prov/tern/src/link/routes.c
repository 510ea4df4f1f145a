#include "link/routes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "util/clock.h"

/*
 * A core on RoCE blocks for a second on a handle for a host that is down. To leave time for other
 * peers, a failure that took time T is followed by T without any attempt, and by RETRY_FACTOR * T
 * without an attempt for any host that has failed.
 */
#define RETRY_FACTOR 9

/* After this long a failed host counts as new, so that others cannot take every retry. */
#define FAILURE_MEMORY_NS (30 * TERN_SECOND)

union tern_route_slot {
	struct tern_route *route;
	uint32_t next_free;
};

void tern_routes_init(struct tern_routes *routes, const struct tern_route_ops *ops,
		      uint32_t host_len)
{
	*routes = (struct tern_routes){ .ops = ops, .host_len = host_len };
	tern_hash_init(&routes->by_addr);
	if (getrandom(&routes->seed, sizeof(routes->seed), GRND_NONBLOCK) < 0)
		routes->seed = tern_clock_ns();
}

static struct tern_route *route_of(struct tern_list *link)
{
	return tern_container_of(link, struct tern_route, node.link);
}

static void destroy(struct tern_routes *routes, struct tern_route *route)
{
	if (route->has_handle)
		routes->ops->destroy(routes, route);
	tern_hash_remove(&routes->by_addr, &route->node);
	routes->by_id[route->id].next_free = routes->free_id;
	routes->free_id = route->id;
	free(route);
}

void tern_routes_clear(struct tern_routes *routes)
{
	for (uint32_t bucket = 0; bucket <= routes->by_addr.mask; bucket++)
		tern_list_for_each(link, &routes->by_addr.buckets[bucket])
			destroy(routes, route_of(link));
	tern_hash_clear(&routes->by_addr);
	free(routes->by_id);
}

static bool grow_id_table(struct tern_routes *routes)
{
	uint32_t capacity = tern_max(2 * routes->capacity, 16);
	union tern_route_slot *slots =
		capacity > TERN_ROUTES_MAX ? NULL
					   : reallocarray(routes->by_id, capacity, sizeof(*slots));

	if (!slots)
		return false;
	for (uint32_t id = capacity - 1; id && id >= routes->capacity; id--) {
		slots[id].next_free = routes->free_id;
		routes->free_id = id;
	}
	routes->by_id = slots;
	routes->capacity = capacity;
	return true;
}

static struct tern_route *find_or_add(struct tern_routes *routes, const struct tern_addr *addr)
{
	uint32_t hash = tern_hash_bytes(addr, sizeof(*addr), routes->seed);
	struct tern_route *route;

	tern_hash_for_each(link, &routes->by_addr, hash)
		if (!memcmp(&route_of(link)->addr, addr, sizeof(*addr)))
			return route_of(link);

	if (!routes->free_id && !grow_id_table(routes))
		return NULL;
	route = malloc(sizeof(*route));
	if (!route)
		return NULL;
	*route = (struct tern_route){ .addr = *addr, .id = routes->free_id };
	routes->free_id = routes->by_id[route->id].next_free;
	routes->by_id[route->id].route = route;
	tern_hash_insert(&routes->by_addr, &route->node, hash);
	return route;
}

/* The host's entry, or else the oldest one, for reuse. */
static struct tern_failed_host *entry_for(struct tern_routes *routes, uint32_t hash)
{
	struct tern_failed_host *oldest = routes->failed_hosts;

	for (size_t i = 0; i < TERN_FAILED_HOSTS; i++) {
		struct tern_failed_host *entry = &routes->failed_hosts[i];

		if (entry->hash == hash)
			return entry;
		if (entry->until_ns < oldest->until_ns)
			oldest = entry;
	}
	return oldest;
}

static void try_create(struct tern_routes *routes, struct tern_route *route)
{
	uint32_t hash = tern_hash_bytes(&route->addr, routes->host_len, routes->seed);
	struct tern_failed_host *entry = entry_for(routes, hash);
	uint64_t start_ns = tern_clock_ns(), end_ns;
	bool failed_before = entry->hash == hash && start_ns < entry->until_ns;

	if (start_ns < (failed_before ? routes->next_retry_ns : routes->next_try_ns))
		return;
	route->has_handle = routes->ops->create(routes, route);
	if (route->has_handle) {
		if (failed_before)
			entry->until_ns = 0;
		return;
	}
	end_ns = tern_clock_ns();
	*entry = (struct tern_failed_host){ .until_ns = end_ns + FAILURE_MEMORY_NS, .hash = hash };
	routes->next_try_ns = end_ns + (end_ns - start_ns);
	routes->next_retry_ns =
		tern_max(routes->next_retry_ns, end_ns + RETRY_FACTOR * (end_ns - start_ns));
}

struct tern_route *tern_routes_find(struct tern_routes *routes, struct tern_dest *dest)
{
	struct tern_route *route;

	if (tern_likely(dest->route)) {
		route = routes->by_id[dest->route].route;
	} else {
		route = find_or_add(routes, &dest->addr);
		if (!route)
			return NULL;
		route->refs++;
		dest->route = route->id;
	}
	if (tern_unlikely(!route->has_handle))
		try_create(routes, route);
	return route->has_handle ? route : NULL;
}

void tern_routes_forget(struct tern_routes *routes, struct tern_dest *dest)
{
	if (dest->route)
		tern_routes_release(routes, routes->by_id[dest->route].route);
	dest->route = 0;
}

void tern_routes_release(struct tern_routes *routes, struct tern_route *route)
{
	if (--route->refs)
		return;
	destroy(routes, route);
	if (!routes->by_addr.count)
		tern_hash_trim(&routes->by_addr);
}
