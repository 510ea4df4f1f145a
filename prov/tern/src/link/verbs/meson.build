link_sources += files('device.c', 'io.c', 'nic.c', 'verbs.c')
