link_sources = files(
  'core.c', 'core_io.c', 'core_port.c', 'faults.c', 'ib_name.c', 'inet.c', 'interface.c',
  'listing.c', 'opaque_name.c', 'port.c', 'posted.c', 'routes.c', 'udp.c', 'udp_dedicated.c',
  'udp_receive.c', 'udp_send.c', 'udp_socket.c')
if ibverbs.found()
  link_sources += files('verbs.c', 'verbs_io.c', 'verbs_port.c')
endif
