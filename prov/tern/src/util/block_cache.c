#include "util/block_cache.h"

#include <stdlib.h>
#include <string.h>

static bool is_kept(size_t size)
{
	return TERN_CACHING && size >= TERN_CACHED_BLOCK_MIN_BYTES &&
	       size <= TERN_CACHED_BLOCK_MAX_BYTES;
}

static void *take(struct tern_block_cache *cache, uint32_t index)
{
	struct tern_cached_block *item = &cache->items[index];
	void *block = item->block;

	memmove(item, item + 1, (--cache->count - index) * sizeof(*item));
	return block;
}

void *tern_block_cache_get(struct tern_block_cache *cache, size_t size)
{
	if (!is_kept(size))
		return malloc(size);
	/* The newest is the likeliest to be in the processor's cache. */
	for (uint32_t i = cache->count; i--;)
		if (cache->items[i].size == size)
			return take(cache, i);
	return malloc(size);
}

void tern_block_cache_put(struct tern_block_cache *cache, void *block, size_t size)
{
	if (!is_kept(size)) {
		free(block);
		return;
	}
	if (cache->count == TERN_CACHED_BLOCKS_MAX)
		free(take(cache, 0));
	cache->items[cache->count++] = (struct tern_cached_block){ block, size };
}

void tern_block_cache_trim(struct tern_block_cache *cache)
{
	while (cache->count)
		free(cache->items[--cache->count].block);
}
