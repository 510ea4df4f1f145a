python = find_program('python3')
stat_modules = []
foreach name : ['__init__', 'export', 'files', 'findings', 'main', 'names', 'processes', 'records',
                'screen', 'summary', 'top']
  stat_modules += files('tern_stat' / name + '.py')
endforeach
tern_stat = custom_target('tern-stat', input: stat_modules, output: 'tern-stat',
  command: [python, files('bundle.py'), '@OUTPUT@', meson.project_version(), '@INPUT@'],
  install: true, install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')

test('tern-stat', find_program('test/alone'),
  args: [python.full_path(), files('test/stat_test.py'), tern_stat],
  env: {'TERN_PRIVATE_NETWORK': ''}, suite: 'stat', timeout: 120)

open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found() and get_option('b_sanitize') == 'none'
  test('tern-stat lossy_host', find_program('test/lossy_host'),
    args: [tern_stat, executable('exchange', 'test/exchange.c', dependencies: open_mpi)],
    env: {'FI_PROVIDER_PATH': tern_provider_dir, 'TERN_PRIVATE_NETWORK': ''},
    depends: tern_lib, suite: 'stat', timeout: 240)
endif
