link_sources += files('device.c', 'io.c', 'verbs.c')
