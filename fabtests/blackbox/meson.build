# These run twice: over the network, and through shared memory.
both_ways = [
  'addresses', 'application', 'atomics', 'close', 'completions', 'counters', 'endpoints', 'flood',
  'job_keys', 'matching', 'messages', 'multi_recv', 'progress', 'restart', 'rma', 'sources',
  'collectives', 'contexts', 'lanes', 'shared_contexts', 'statistics', 'threads', 'triggers', 'waits',
]
suites = both_ways + [
  'busy_peer', 'interfaces', 'kernel', 'links', 'local', 'monitor', 'mtu', 'notices', 'settings',
  'encryption', 'named_av', 'strays', 'string_names',
]

sources = runner_sources
foreach suite : suites
  sources += files(suite + '.c')
endforeach
blackbox = executable('tern-blackbox', sources, dependencies: harness)

# Each test has a time limit of its own.
foreach suite : suites
  test(suite, blackbox, args: suite, suite: 'blackbox', protocol: 'tap', timeout: 0,
       depends: tern_lib, env: {'FI_PROVIDER_PATH': tern_provider_dir, 'FI_TERN_SHM': 'off'})
endforeach
foreach suite : both_ways
  test(suite + '-shm', blackbox, args: ['--local', suite], suite: 'blackbox', protocol: 'tap',
       timeout: 0, depends: tern_lib,
       env: {'FI_PROVIDER_PATH': tern_provider_dir, 'FI_TERN_SHM': 'on'})
endforeach
