#include "util/pool.h"

void tern_pool_init(struct tern_pool *pool, size_t object_size, uint32_t cache_limit,
		    uint32_t limit)
{
	*pool = (struct tern_pool){
		.object_size = tern_max(object_size, sizeof(void *)),
		.cache_limit = TERN_CACHING ? cache_limit : 0,
		.limit = limit,
	};
}

static void shrink_cache(struct tern_pool *pool, uint32_t count)
{
	for (; pool->cached > count; pool->cached--)
		free(tern_pool_get_reserved(pool));
}

void tern_pool_trim(struct tern_pool *pool)
{
	shrink_cache(pool, 0);
	TERN_ASSERT(pool->in_use || !pool->cache);
}

static bool grow_cache(struct tern_pool *pool, uint32_t count)
{
	for (; pool->cached < count; pool->cached++) {
		void **object = malloc(pool->object_size);

		if (!object)
			return false;
		*object = pool->cache;
		pool->cache = object;
	}
	return true;
}

bool tern_pool_prefill(struct tern_pool *pool, uint32_t count)
{
	return grow_cache(pool, tern_min(count, pool->cache_limit));
}

bool tern_pool_reserve(struct tern_pool *pool, uint32_t count)
{
	if (count > pool->limit - pool->in_use)
		return false;
	if (!grow_cache(pool, count)) {
		shrink_cache(pool, pool->cache_limit);
		return false;
	}
	pool->cached -= count;
	pool->in_use += count;
	return true;
}

void tern_pool_unreserve(struct tern_pool *pool, uint32_t count)
{
	TERN_ASSERT(pool->in_use >= count);
	pool->in_use -= count;
	pool->cached += count;
	shrink_cache(pool, pool->cache_limit);
}
