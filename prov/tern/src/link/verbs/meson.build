link_sources += files('io.c', 'port.c', 'verbs.c')
