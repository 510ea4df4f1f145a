link_sources = files(
  'advice.c', 'bundle.c', 'device.c', 'faults.c', 'host.c', 'ib_name.c', 'inet.c', 'interface.c',
  'listing.c', 'nic.c', 'opaque_name.c', 'queues.c', 'routes.c')
subdir('udp')
subdir('core')
if ibverbs.found()
  subdir('verbs')
endif
