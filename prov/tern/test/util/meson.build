util_tests = files(
  'bytes_test.c', 'hash_test.c', 'heap_test.c', 'iov_test.c', 'list_test.c', 'pool_test.c',
  'spares_test.c')
