libweft_sources += files('input.c', 'output.c', 'queue.c', 'socket.c', 'sources.c', 'udp.c')
