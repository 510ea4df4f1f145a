progress_tests = executable('progress-tests', 'poller_test.c', 'waiting_test.c',
  poller_sources, util_sources,
  include_directories: tern_include,
  dependencies: [criterion, libfabric, xxhash, threads])
test('progress-units', progress_tests, args: '--jobs=1', suite: 'unit')
