subdir('api')
subdir('progress')
subdir('link')
subdir('sim')
subdir('local')
subdir('fuzz')

subdir('util')
subdir('transport')
subdir('ops')
engine_test = executable('engine-test', util_tests, transport_tests, ops_tests,
                         dependencies: [simulator, criterion], override_options: sim_options)
test('engine', engine_test, suite: 'unit', timeout: 900)
