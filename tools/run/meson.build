tern_run = executable('tern-run', 'environment.c', 'key.c', 'launcher.c', 'main.c', 'provider.c',
  c_args: ['-DTERN_VERSION="@0@"'.format(meson.project_version()),
           '-DTERN_PROVIDER_DIR="@0@"'.format(prefix / provider_dir)],
  include_directories: public_include, dependencies: libfabric, install: true)

test('tern-run', find_program('test'), args: tern_run,
  env: {'FI_PROVIDER_PATH': tern_provider_dir, 'TERN_PRIVATE_NETWORK': ''},
  depends: tern_lib, suite: 'run', timeout: 120)
