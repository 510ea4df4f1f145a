link_test_sources = files(
  'conformance_test.c', 'core_test.c', 'dedicated_test.c', 'device_test.c', 'faults_test.c',
  'advice_test.c', 'sources_test.c',
  'routes_test.c', 'spare_test.c', 'strict_core.c', 'support.c', 'udp_test.c')
link_test_wrapped = ['fi_dupinfo', 'fi_fabric', 'fi_getinfo', 'fi_log', 'fi_log_enabled',
                     'fi_log_ready', 'setsockopt', 'syscall']
if ibverbs.found()
  link_test_sources += files('verbs_device_test.c', 'verbs_test.c')
  link_test_wrapped += ['ibv_close_device', 'ibv_create_ah', 'ibv_free_device_list',
                        'ibv_get_cq_event', 'ibv_get_device_list', 'ibv_modify_qp',
                        'ibv_open_device', 'ibv_query_device', 'ibv_query_port']
endif

link_test_wraps = []
foreach name : link_test_wrapped
  link_test_wraps += '-Wl,--wrap=' + name
endforeach

link_test = executable('link-test', link_test_sources, link_sources, util_sources,
  c_args: tern_args,
  link_args: link_test_wraps,
  include_directories: tern_include,
  dependencies: [tern_deps, criterion])
test('link', link_test, suite: 'unit', timeout: 300)
