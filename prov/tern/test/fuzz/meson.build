# scripts/fuzz builds the programs. Other builds only check that the targets compile.
fuzz_src = '../../src/'
fuzz_targets = {
  'wire': files(fuzz_src + 'transport/wire.c', fuzz_src + 'ops/record.c'),
  'endpoint': [],
  'local': [],
  'settings': files(fuzz_src + 'api/settings.c', fuzz_src + 'util/parse.c',
                    fuzz_src + 'link/listing.c', fuzz_src + 'link/inet.c'),
  'addresses': files(fuzz_src + 'link/inet.c', fuzz_src + 'link/ib_name.c',
                     fuzz_src + 'link/opaque_name.c'),
}

foreach name, sources : fuzz_targets
  if get_option('fuzz')
    executable('fuzz-' + name, name + '.c', sources, c_args: sim_args,
               link_args: '-fsanitize=fuzzer', include_directories: sim_include,
               link_with: name == 'local' ? local_script : [],
               dependencies: name == 'endpoint' ? simulator : tern_deps)
  else
    static_library('fuzz-' + name, name + '.c', c_args: sim_args,
                   include_directories: sim_include, dependencies: sim_deps)
  endif
endforeach
