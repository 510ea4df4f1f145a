progress_tests = executable('progress-tests', 'poller_test.c',
  files('../../src/api/bell.c', '../../src/api/poller.c'), util_sources,
  include_directories: tern_include,
  dependencies: [criterion, libfabric, xxhash, threads])
test('progress-units', progress_tests, args: '--jobs=1', suite: 'unit')
