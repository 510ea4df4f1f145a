perf_include = [include_directories('.'), public_include]
perf_common = declare_dependency(
  include_directories: perf_include,
  dependencies: libfabric,
  link_with: static_library('perf-common',
    'common/control.c', 'common/fabric.c', 'common/fail.c', 'common/number.c',
    'common/statistics.c', 'common/transfer.c',
    include_directories: perf_include, dependencies: libfabric))

tern_perf = executable('tern-perf',
  'tool/advice.c', 'tool/client.c', 'tool/histogram.c', 'tool/main.c', 'tool/options.c',
  'tool/pacer.c', 'tool/pattern.c', 'tool/pingpong.c', 'tool/report.c', 'tool/rma.c',
  'tool/server.c', 'tool/session.c', 'tool/stream.c', 'tool/tcp.c', 'tool/test.c',
  c_args: '-DTERN_VERSION="@0@"'.format(meson.project_version()),
  dependencies: perf_common, install: true)

# The other programs of scripts/bench.
executable('udp-floor', 'bench/udp_floor.c', dependencies: perf_common)
executable('delay-line', 'bench/delay_line.c', dependencies: perf_common)
executable('threads', 'bench/threads.c', dependencies: [perf_common, threads])
job = static_library('perf-job', 'bench/job.c', dependencies: perf_common)
foreach name : ['all_to_all', 'beside_tcp', 'gather', 'hosts_off', 'incast']
  executable(name.replace('_', '-'), 'bench' / name + '.c', link_with: job,
    dependencies: perf_common)
endforeach
executable('scale', 'bench/scale.c', 'bench/scale_local.c', 'bench/scale_messages.c',
  'bench/scale_objects.c', link_with: job, dependencies: [perf_common, cc.find_library('m')])
slices = executable('slices', 'bench/distance.c', 'bench/slices.c', 'bench/workload.c',
  link_with: job, dependencies: [perf_common, threads])
openssl = dependency('openssl', version: '>= 3.0', required: false)
if openssl.found()
  executable('tls-slices', 'bench/distance.c', 'bench/slices.c', 'bench/tls_workload.c',
    'tool/tcp.c', link_with: job, dependencies: [perf_common, threads, openssl])
endif
open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  executable('mpi-collectives', 'bench/mpi_collectives.c', dependencies: [perf_common, open_mpi])
  executable('mpi-pingpong', 'bench/mpi_pingpong.c', dependencies: [perf_common, open_mpi])
endif

# Each makes a network of its own, even inside another, since they run side by side.
foreach name : ['checked_data', 'mistakes', 'advice', 'blocked_port', 'server_dies']
  test('tern-perf ' + name, find_program('test/runs.sh'), args: [tern_perf, name],
    env: {'FI_PROVIDER_PATH': tern_provider_dir, 'TERN_PRIVATE_NETWORK': ''},
    depends: tern_lib, suite: 'perf', timeout: 120)
endforeach
test('bench paired', find_program('test/paired.sh'), args: slices,
  env: {'FI_PROVIDER_PATH': tern_provider_dir, 'TERN_PRIVATE_NETWORK': ''},
  depends: tern_lib, suite: 'perf', timeout: 120)
test('bench pairs', find_program('python3'), args: ['-B', files('test/pairs_test.py')],
  env: {'PYTHONPATH': meson.project_source_root() / 'scripts/benchmarks'}, suite: 'perf')
if criterion.found()
  perf_units = executable('perf-units', 'test/units.c', 'tool/histogram.c', 'tool/pattern.c',
    dependencies: [perf_common, criterion])
  test('tern-perf units', perf_units, suite: 'perf')
endif
