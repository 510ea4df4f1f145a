api_sources = files(
  'av_file.c', 'av_set.c', 'ep_alias.c', 'ep_close.c', 'ep_lane.c', 'ep_open.c', 'sep.c', 'srx.c',
  'stx.c',
  'join.c', 'name.c', 'shared_table.c', 'trigger.c',
  'addr_table.c', 'atomic.c', 'av.c', 'cntr.c', 'collective.c', 'cq.c', 'domain.c', 'ep.c',
  'ep_bind.c', 'ep_options.c', 'eq.c', 'explain.c', 'fabric.c', 'fid.c', 'info.c', 'key.c', 'mr.c',
  'msg.c', 'name_range.c', 'post.c', 'profile.c', 'provider.c', 'rma.c', 'settings.c', 'stats.c',
  'closed_peers.c', 'monitor.c', 'stats_file.c', 'stats_print.c', 'stats_record.c', 'stats_socket.c',
  'nic.c', 'notice.c', 'registry.c', 'wait.c')

version_parts = meson.project_version().split('.')
version_args = ['-DTERN_VERSION_MAJOR=' + version_parts[0],
                '-DTERN_VERSION_MINOR=' + version_parts[1]]

# A post crosses four layers, so inlining across files pays. clang needs a linker plugin for it.
lto_args = []
if get_option('optimization') in ['2', '3'] and get_option('b_sanitize') == 'none'
  foreach flag : ['-flto=auto', '-flto']
    if lto_args.length() == 0 and cc.has_argument(flag) and cc.links(
        'int main(void) { return 0; }', args: flag, name: flag)
      lto_args = [flag]
    endif
  endforeach
endif

tern_lib = shared_library('tern-fi',
  util_sources, cipher_sources, link_sources, transport_sources, local_sources, ops_sources,
  progress_sources, api_sources,
  include_directories: tern_include,
  c_args: [tern_args, version_args, lto_args],
  # libfabric unloads its providers at exit, while other threads may still run their code.
  link_args: [lto_args, '-Wl,-z,nodelete',
              cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL')],
  dependencies: tern_deps,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: provider_dir)

# What FI_PROVIDER_PATH must be to use the provider without installing it.
tern_provider_dir = meson.current_build_dir()
