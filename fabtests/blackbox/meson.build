suites = [
  'addresses', 'application', 'atomics', 'close', 'completions', 'counters', 'endpoints',
  'busy_peer', 'flood', 'job_keys', 'kernel', 'links', 'matching', 'messages', 'monitor', 'mtu',
  'multi_recv', 'progress', 'restart', 'rma', 'settings', 'statistics', 'strays', 'threads', 'waits',
  'interfaces', 'notices', 'named_av', 'sources', 'string_names', 'triggers',
]

sources = runner_sources
foreach suite : suites
  sources += files(suite + '.c')
endforeach
blackbox = executable('tern-blackbox', sources, dependencies: harness)

# Each test has a time limit of its own.
foreach suite : suites
  test(suite, blackbox, args: suite, suite: 'blackbox', protocol: 'tap', timeout: 0,
       depends: tern_lib, env: {'FI_PROVIDER_PATH': tern_provider_dir})
endforeach
