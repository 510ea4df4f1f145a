link_test_sources = files(
  'conformance_test.c', 'core_test.c', 'faults_test.c', 'port_test.c', 'strict_core.c', 'support.c',
  'udp_test.c')
if ibverbs.found()
  link_test_sources += files('verbs_test.c')
endif

link_test_wraps = []
foreach name : ['fi_fabric', 'fi_getinfo', 'fi_log', 'fi_log_enabled', 'fi_log_ready', 'recvmsg',
                'setsockopt', 'syscall']
  link_test_wraps += '-Wl,--wrap=' + name
endforeach

link_test = executable('link-test', link_test_sources, link_sources, util_sources,
  c_args: tern_args,
  link_args: link_test_wraps,
  include_directories: tern_include,
  dependencies: [tern_deps, criterion])
test('link', link_test, suite: 'unit', timeout: 300)
