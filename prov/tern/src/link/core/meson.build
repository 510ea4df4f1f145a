link_sources += files('core.c', 'io.c', 'port.c')
