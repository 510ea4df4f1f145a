# These hold for any channel, so they also run over sim/memory_channel.c.
any_channel_tests = files(
  'cancel_test.c', 'fence_test.c', 'group_test.c', 'growth_test.c', 'match_complete_test.c', 'matching_test.c',
  'peer_test.c', 'request_test.c', 'rma_test.c')
ops_tests = any_channel_tests + files(
  'atomic_table_test.c', 'credit_test.c', 'flood_test.c', 'hostile_test.c', 'match_test.c',
  'record_test.c')

memory_channel_test = executable(
  'memory-channel-test', any_channel_tests, '../sim/memory_channel.c',
  '../../src/transport/wire.c', # for the simulator's adversary
  c_args: '-DSIM_MEMORY_CHANNEL', dependencies: [simulator_without_transport, criterion],
  override_options: sim_options)
test('ops-over-memory', memory_channel_test, suite: 'unit', timeout: 300)
