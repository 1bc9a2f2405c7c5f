libweft_sources += files(
	'af_packet.c', 'bpf_log.c', 'bursts.c', 'device.c', 'ethdev.c', 'memif.c', 'memif_relay.c', 'misses.c',
	'node.c', 'pool.c', 'port.c', 'queue.c', 'quirks.c', 'rules.c', 'setup.c', 'sharing.c',
	'sleep.c', 'supervisor.c', 'tap.c', 'thread.c', 'unix_socket.c')
