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
