link_sources = files(
  'faults.c', 'ib_name.c', 'inet.c', 'interface.c', 'listing.c', 'opaque_name.c', 'port.c',
  'posted.c', 'routes.c')
subdir('udp')
subdir('core')
if ibverbs.found()
  subdir('verbs')
endif
