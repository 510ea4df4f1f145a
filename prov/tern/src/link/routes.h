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
	uint32_t id, refs;
	bool made; /* handle is valid */
};

#define TERN_FAILED_HOSTS 64

struct tern_failed_host {
	uint64_t until_ns; /* when it counts as unknown again */
	uint32_t hash;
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

	uint32_t host_len;
	uint64_t next_try_ns, next_retry_ns; /* for unknown hosts, and for those that have failed */
	struct tern_failed_host failed_hosts[TERN_FAILED_HOSTS];
};

/* The first host_len bytes of an address name its host. */
void tern_routes_init(struct tern_routes *routes, const struct tern_route_ops *ops,
		      uint32_t host_len);

/* Destroys every route, referred to or not. */
void tern_routes_clear(struct tern_routes *routes);

/* dest's route, to which dest then refers. NULL if it cannot be used now. */
struct tern_route *tern_routes_find(struct tern_routes *routes, struct tern_dest *dest);

/* Drops dest's reference, if it has one. */
void tern_routes_forget(struct tern_routes *routes, struct tern_dest *dest);

/* Drops a reference that the caller took by adding to refs. */
void tern_routes_release(struct tern_routes *routes, struct tern_route *route);
