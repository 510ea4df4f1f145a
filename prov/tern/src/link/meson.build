link_sources = files(
  'faults.c', 'inet.c', 'interface.c', 'listing.c', 'port.c', 'udp.c', 'udp_receive.c',
  'udp_send.c')
