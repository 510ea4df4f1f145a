util_sources = files('hash.c', 'heap.c', 'iov.c', 'parse.c', 'pool.c', 'spares.c')
