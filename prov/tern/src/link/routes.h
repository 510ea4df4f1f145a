/*
 * A cache of routes. A route is a device's handle for a destination: a verbs address handle, or an
 * entry in a core's AV. It is created at the first send, shared by equal addresses, and destroyed
 * once no destination or send refers to it.
 */
#pragma once
#include "link/link.h"
#include "util/hash.h"

struct tern_route {
	struct tern_hash_node node;
	struct tern_addr addr;
	uint64_t handle;
	uint32_t id, refs;
	bool has_handle;
};

#define TERN_FAILED_HOSTS 64

struct tern_failed_host {
	uint64_t until_ns; /* when the failure is forgotten */
	uint32_t hash;
};

struct tern_routes;

struct tern_route_ops {
	/* Sets route->handle from route->addr, or logs why not, unless it is only too early. */
	bool (*create)(struct tern_routes *routes, struct tern_route *route);
	void (*destroy)(struct tern_routes *routes, struct tern_route *route);
};

struct tern_routes {
	const struct tern_route_ops *ops;
	struct tern_hash by_addr;
	uint64_t seed;
	union tern_route_slot *by_id; /* slot 0 is unused */
	uint32_t capacity, free_id;

	uint32_t host_len;
	uint64_t next_try_ns, next_retry_ns; /* the earliest for a new host, and for a failed one */
	struct tern_failed_host failed_hosts[TERN_FAILED_HOSTS];
};

/* The first host_len bytes of an address name its host. */
void tern_routes_init(struct tern_routes *routes, const struct tern_route_ops *ops,
		      uint32_t host_len);

/* Destroys every route, even those with references. */
void tern_routes_clear(struct tern_routes *routes);

/* Finds or creates the route for dest, which keeps a reference. NULL if it has no handle yet. */
struct tern_route *tern_routes_find(struct tern_routes *routes, struct tern_dest *dest);

/* Drops dest's reference, if it has one. */
void tern_routes_forget(struct tern_routes *routes, struct tern_dest *dest);

/* Drops a reference that the caller took by adding to refs. */
void tern_routes_release(struct tern_routes *routes, struct tern_route *route);
