util_sources = files('hash.c', 'heap.c', 'iov.c', 'parse.c', 'pool.c', 'block_cache.c')
