project('tern', 'c',
  version: '0.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>= 0.63',
  default_options: ['c_std=gnu11', 'buildtype=release', 'debug=true', 'warning_level=2',
                    'b_ndebug=if-release'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
# libfabric's op tables fix the parameter lists, so unused parameters are no mistake.
add_project_arguments(cc.get_supported_arguments(
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wundef', '-Wvla',
  '-Wpointer-arith', '-Wno-unused-parameter'), language: 'c')
# ThreadSanitizer ignores fences. Ours order memory that only other processes share.
add_project_arguments(cc.get_supported_arguments('-Wno-tsan'), language: 'c')

libfabric = dependency('libfabric', version: '>= 1.17')
libsodium = dependency('libsodium')
ipsec_mb = cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h',
                           required: get_option('ipsec_mb'))
xxhash = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)
threads = dependency('threads')
ibverbs = dependency('libibverbs', required: get_option('verbs'))
criterion = dependency('criterion', required: get_option('tests'))
public_include = include_directories('include')

# libfabric searches one folder for providers. A prefix elsewhere keeps the provider inside it.
prefix = get_option('prefix')
searched_dir = libfabric.get_variable(pkgconfig: 'libdir') / 'libfabric'
provider_dir = get_option('provider_dir')
if provider_dir == ''
  reachable = prefix == '/usr/local' or searched_dir.startswith(prefix / '')
  provider_dir = reachable ? searched_dir : get_option('libdir') / 'libfabric'
endif
if prefix / provider_dir != searched_dir
  # Some versions of meson show a script's command line and not its output, so both say it.
  meson.add_install_script('echo',
    'For libfabric to find tern: export FI_PROVIDER_PATH=' + prefix / provider_dir)
endif
meson.add_install_script('echo',
  'Open MPI 5 will now choose tern by itself, wherever libfabric finds it. To prevent that, add ' +
  'the line FI_PROVIDER=^tern to /etc/environment on every host. tern-run overrides it.')
doc_dir = get_option('datadir') / 'doc' / 'tern'
install_headers('include/rdma/fi_ext_tern.h', subdir: 'rdma')
install_data('LICENSE', 'docs/deployment.md', 'docs/troubleshooting.md', install_dir: doc_dir)

subdir('prov/tern/src')
if criterion.found()
  subdir('prov/tern/test')
endif
subdir('fabtests')
if criterion.found()
  subdir('prov/tern/test/compat') # it needs the harness of fabtests
endif
subdir('examples')
subdir('man')
subdir('tools/wireshark')
subdir('tools/run')
subdir('tools/stat')
