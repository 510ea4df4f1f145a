# The local channel on a real transport. The script supplies the time.
local_script = static_library('local-script', 'script.c', local_sources, util_sources,
  link_with: sim_transport,
  c_args: [sim_args, '-Dclock_gettime=script_clock_gettime', '-Dsched_yield=script_sched_yield',
           '-Dprocess_vm_readv=script_process_vm_readv'],
  include_directories: sim_include, dependencies: sim_deps)
local_tests = executable('local-tests', 'model.c', 'ordering_test.c', 'script_test.c',
  link_with: local_script, c_args: sim_args, include_directories: sim_include,
  dependencies: [sim_deps, criterion])
test('local-units', local_tests, args: '--jobs=1', suite: 'unit', timeout: 300)
