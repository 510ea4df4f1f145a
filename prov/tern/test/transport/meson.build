transport_tests = files(
  'addresses_test.c', 'closing_test.c', 'congestion_test.c', 'economy_test.c', 'failover_test.c',
  'fallback_test.c',
  'followers_test.c', 'jobs_test.c', 'loss_test.c', 'path_test.c', 'peers_test.c', 'ranges_test.c',
  'rtt_test.c', 'share_test.c', 'sharing_test.c', 'slots_test.c', 'spread_test.c', 'stall_test.c',
  'strangers_test.c', 'window_test.c', 'wire_test.c',
  'cipher_test.c', 'encryption_test.c', 'replay_test.c', 'replayed_handshake_test.c',
  'session_test.c', 'wiping_test.c')
