test('hello', executable('hello', 'hello.c', dependencies: libfabric),
  env: {'FI_PROVIDER_PATH': tern_provider_dir}, depends: tern_lib, suite: 'examples')
install_data('hello.c', install_dir: doc_dir / 'examples')
