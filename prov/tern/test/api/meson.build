# Most of these load the built provider through libfabric. The modules that need no fabric are
# linked in as well.
api_tests = executable('api-tests',
  'addr_table_test.c', 'av_test.c', 'cntr_test.c', 'cq_test.c', 'ep_test.c',
  'eq_test.c', 'fixture.c', 'info_test.c', 'key_test.c', 'lanes_test.c', 'mr_test.c',
  'parse_test.c', 'name_range_test.c', 'nic_test.c', 'progress_test.c', 'settings_test.c', 'stats_test.c',
  files('../../src/api/addr_table.c', '../../src/api/fid.c', '../../src/api/name_range.c',
        '../../src/api/nic.c', '../../src/api/settings.c'),
  'closed_peers_test.c', files('../../src/api/closed_peers.c'),
  util_sources,
  include_directories: tern_include,
  c_args: [version_args,
           '-DTERN_PROVIDER_DIR="@0@"'.format(tern_provider_dir),
           '-DTERN_MANUAL="@0@"'.format(meson.project_source_root() / 'man/fi_tern.7.md')],
  dependencies: [criterion, dependency('dl'), libfabric, xxhash, threads],
  gnu_symbol_visibility: 'hidden')
# Run in parallel, Criterion's own runner leaks, which fails the test under AddressSanitizer.
test('api', api_tests, args: '--jobs=1', depends: tern_lib, suite: 'unit', timeout: 300)
