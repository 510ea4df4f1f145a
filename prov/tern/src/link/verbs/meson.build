link_sources += files('device.c', 'io.c', 'neighbours.c', 'nic.c', 'verbs.c')
