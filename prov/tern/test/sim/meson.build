# The shipped engine with its assertions on, and the world that it runs in.
sim_args = [tern_args, '-UNDEBUG', '-DTERN_ASSERTIONS']
sim_include = [tern_include, include_directories('..')]
sim_deps = [libfabric.partial_dependency(compile_args: true, includes: true), libsodium, xxhash,
            ipsec_mb, threads, cc.find_library('m')]
sim_sources = files(
  'adversary.c', 'cipher.c',
  'atomic.c', 'bottleneck.c', 'buffer.c', 'collective.c', 'deferred.c', 'directory.c', 'history.c', 'impostor.c', 'job.c',
  'ledger.c', 'link.c', 'memory.c', 'message.c', 'network.c', 'order.c', 'process.c', 'receive.c',
  'region.c', 'rival.c', 'rma.c', 'script.c', 'sim.c', 'world.c')

# Link-time optimisation would resolve malloc before the linker could wrap it.
sim_options = ['b_lto=false']
sim_library = static_library('sim', util_sources, cipher_sources, ops_sources, sim_sources,
                             c_args: sim_args, include_directories: sim_include,
                             dependencies: sim_deps, override_options: sim_options)
simulator_without_transport = declare_dependency(
  link_with: sim_library, compile_args: sim_args, include_directories: sim_include,
  dependencies: sim_deps, link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free')
sim_transport = static_library('sim-transport', transport_sources, c_args: sim_args,
                               include_directories: sim_include, dependencies: sim_deps,
                               override_options: sim_options)
simulator = declare_dependency(link_with: sim_transport, dependencies: simulator_without_transport)

tern_sim = executable('tern-sim', 'faults.c', 'health.c', 'main.c',
                      'mix.c', 'scenario.c', 'workload.c',
                      dependencies: simulator, override_options: sim_options)
test('seeds', tern_sim, args: ['1', '3000'], suite: 'sim', timeout: 600)
