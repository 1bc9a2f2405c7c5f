libweft_sources += files('local_addresses.c', 'receive.c', 'reports.c', 'socket.c', 'transmit.c', 'udp.c')
