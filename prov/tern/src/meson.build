tern_include = [public_include, include_directories('.')]
tern_args = ['-DTERN_HAVE_VERBS=@0@'.format(ibverbs.found().to_int()),
             '-DTERN_HAVE_IPSEC_MB=@0@'.format(ipsec_mb.found().to_int())]
if get_option('b_ndebug') == 'false'
  tern_args += '-DTERN_ASSERTIONS'
endif
tern_deps = [libfabric, libsodium, ipsec_mb, xxhash, threads, ibverbs]

subdir('util')
subdir('cipher')
subdir('link')
subdir('transport')
subdir('local')
subdir('ops')
subdir('progress')
subdir('api')
