harness_include = [public_include, include_directories('..')]
harness_deps = [libfabric, threads, cc.find_library('m')]

# What needs no libfabric, for the MPI program, which brings its own.
check_sources = files('check.c', 'pattern.c')
runner_sources = files('contexts.c', 'main.c', 'network.c', 'process.c', 'test.c', 'traffic.c')

harness = declare_dependency(
  include_directories: harness_include,
  dependencies: harness_deps,
  link_with: static_library('harness', check_sources, 'clock.c', 'memory.c', 'node.c', 'op.c',
                            include_directories: harness_include, dependencies: harness_deps))
