link_sources = files(
  'device.c', 'faults.c', 'ib_name.c', 'inet.c', 'interface.c', 'listing.c', 'opaque_name.c',
  'queues.c', 'routes.c')
subdir('udp')
subdir('core')
if ibverbs.found()
  subdir('verbs')
endif
