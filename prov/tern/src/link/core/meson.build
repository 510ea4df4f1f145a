link_sources += files('core.c', 'device.c', 'io.c')
