install_data('tern.lua', install_dir: get_option('datadir') / 'tern')

executable('capture-traffic', 'traffic.c', meson.project_source_root() / 'fabtests/harness/traffic.c',
  dependencies: harness, build_by_default: criterion.found())
