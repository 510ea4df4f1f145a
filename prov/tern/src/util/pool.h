/*
 * Objects of one size, with a bounded cache of free ones in front of malloc. Bursts are served from
 * the cache, and memory still goes back once they end. The caller serialises access.
 */
#pragma once
#include <stdlib.h>

#include "util/base.h"
#include "util/invariant.h"

struct tern_pool {
	void *cache;
	size_t object_size;
	uint32_t cached,
		cache_limit; /* reserved objects are in the cache too, but count as in use */
	uint32_t in_use, limit;
};

void tern_pool_init(struct tern_pool *pool, size_t object_size, uint32_t cache_limit,
		    uint32_t limit);

/* Frees the cache. With nothing in use, the pool then owns no memory. */
void tern_pool_trim(struct tern_pool *pool);

/* Fills the cache up to count objects, or up to its limit. False without memory. */
bool tern_pool_prefill(struct tern_pool *pool, uint32_t count);

/* Reserves count objects, so that getting them later cannot fail. False if tern_pool_get would. */
bool tern_pool_reserve(struct tern_pool *pool, uint32_t count);
void tern_pool_unreserve(struct tern_pool *pool, uint32_t count);

static inline void *tern_pool_get_reserved(struct tern_pool *pool)
{
	void *object = pool->cache;

	TERN_ASSERT(object);
	pool->cache = *(void **)object;
	return object;
}

/* An uninitialised object, or NULL at the pool's limit or without memory. */
static inline void *tern_pool_get(struct tern_pool *pool)
{
	void *object;

	if (tern_likely(pool->cached)) {
		object = tern_pool_get_reserved(pool);
		pool->cached--;
	} else if (pool->in_use >= pool->limit || !(object = malloc(pool->object_size))) {
		return NULL;
	}
	pool->in_use++;
	return object;
}

static inline void tern_pool_put(struct tern_pool *pool, void *object)
{
	TERN_ASSERT(pool->in_use);
	pool->in_use--;
	if (tern_unlikely(pool->cached >= pool->cache_limit)) {
		free(object);
		return;
	}
	*(void **)object = pool->cache;
	pool->cache = object;
	pool->cached++;
}
