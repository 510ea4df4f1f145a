util_sources = files('hash.c', 'heap.c', 'iov.c', 'pool.c')
