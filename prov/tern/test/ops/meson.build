ops_tests = files(
  'atomic_table_test.c', 'cancel_test.c', 'credit_test.c', 'fence_test.c', 'flood_test.c',
  'growth_test.c', 'hostile_test.c', 'match_complete_test.c', 'match_test.c', 'matching_test.c',
  'peer_test.c', 'record_test.c', 'request_test.c', 'rma_test.c')
