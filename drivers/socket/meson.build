libweft_sources += files('receive.c', 'reports.c', 'socket.c', 'transmit.c', 'udp.c')
