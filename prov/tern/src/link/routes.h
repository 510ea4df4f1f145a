/*
 * A device's handles for destinations (address handles, or entries in a core's AV): made at the
 * first send, shared by equal addresses, and destroyed once no destination or send refers to them.
 */
#pragma once
#include "link/link.h"
#include "util/hash.h"

struct tern_route {
	struct tern_hash_node node;
	struct tern_addr addr;
	uint64_t handle;
	uint64_t retry_ns; /* 0 once handle is valid; else when to try making it again */
	uint32_t id, refs;
};

struct tern_routes;

struct tern_route_ops {
	/* Sets route->handle from route->addr, or logs why not. */
	bool (*create)(struct tern_routes *routes, struct tern_route *route);
	void (*destroy)(struct tern_routes *routes, struct tern_route *route);
};

struct tern_routes {
	const struct tern_route_ops *ops;
	struct tern_hash by_addr;
	uint64_t seed;
	union tern_route_slot *by_id; /* slot 0 is unused */
	uint32_t capacity, free_id;
};

void tern_routes_init(struct tern_routes *routes, const struct tern_route_ops *ops);

/* Destroys every route, referred to or not. */
void tern_routes_clear(struct tern_routes *routes);

/* dest's route, to which dest then refers. NULL if it cannot be used now. */
struct tern_route *tern_routes_find(struct tern_routes *routes, struct tern_dest *dest);

/* Drops dest's reference, if it has one. */
void tern_routes_forget(struct tern_routes *routes, struct tern_dest *dest);

/* Drops a reference that the caller took by adding to refs. */
void tern_routes_release(struct tern_routes *routes, struct tern_route *route);
