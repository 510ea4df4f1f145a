link_sources += files('dedicated.c', 'receive.c', 'send.c', 'socket.c', 'spare.c', 'udp.c')
