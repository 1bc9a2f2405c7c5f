libweft_sources += files('device.c', 'ethdev.c', 'memif.c', 'memif_relay.c', 'pool.c', 'port.c',
	'queue.c', 'unix_socket.c')
