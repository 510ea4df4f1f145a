link_sources += files('dedicated.c', 'receive.c', 'send.c', 'socket.c', 'udp.c')
