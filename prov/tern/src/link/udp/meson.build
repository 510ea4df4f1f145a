link_sources += files('aliases.c', 'dedicated.c', 'ports.c',
                      'receive.c', 'send.c', 'socket.c', 'spare.c', 'udp.c')
