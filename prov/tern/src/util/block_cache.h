/*
 * The last few large blocks that were freed, kept for the next of the same size. malloc gives such
 * blocks back to the kernel, so each burst of them would fault its pages in again. All zeroes is
 * empty. The caller serialises access.
 */
#pragma once
#include "util/base.h"

#define TERN_CACHED_BLOCKS_MAX 16
#define TERN_CACHED_BLOCK_MIN_BYTES ((size_t)4 << 10)
#define TERN_CACHED_BLOCK_MAX_BYTES ((size_t)128 << 10)

struct tern_block_cache {
	uint32_t count;
	struct tern_cached_block {
		void *block;
		size_t size;
	} items[TERN_CACHED_BLOCKS_MAX]; /* oldest first */
};

/* An uninitialised block, or NULL without memory. */
void *tern_block_cache_get(struct tern_block_cache *cache, size_t size);

/* size is the size that the block was allocated with. */
void tern_block_cache_put(struct tern_block_cache *cache, void *block, size_t size);

/* Frees the cached blocks. */
void tern_block_cache_trim(struct tern_block_cache *cache);
