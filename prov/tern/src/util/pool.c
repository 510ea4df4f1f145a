#include "util/pool.h"

/* A cache would hide use after free from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__)
#define CACHING 0
#elif defined(__has_feature)
#define CACHING (!__has_feature(address_sanitizer))
#else
#define CACHING 1
#endif

void tern_pool_init(struct tern_pool *pool, size_t object_size, uint32_t cache_limit,
		    uint32_t limit)
{
	*pool = (struct tern_pool){
		.object_size = tern_max(object_size, sizeof(void *)),
		.cache_limit = CACHING ? cache_limit : 0,
		.limit = limit,
	};
}

void tern_pool_trim(struct tern_pool *pool)
{
	while (pool->cache) {
		void *object = pool->cache;

		pool->cache = *(void **)object;
		free(object);
	}
	pool->cached = 0;
}
