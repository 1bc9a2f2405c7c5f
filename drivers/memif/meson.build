libweft_sources += files('memif.c', 'relay.c', 'unix_socket.c')
