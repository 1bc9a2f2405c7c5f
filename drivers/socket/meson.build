libweft_sources += files(
	'local_addresses.c', 'receive.c', 'reports.c', 'shortcut.c', 'socket.c', 'tap.c',
	'tap_socket.c', 'transmit.c', 'udp.c')
