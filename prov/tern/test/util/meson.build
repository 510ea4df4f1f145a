util_tests = files(
  'bytes_test.c', 'hash_test.c', 'heap_test.c', 'iov_test.c', 'list_test.c', 'pool_test.c',
  'block_cache_test.c')
