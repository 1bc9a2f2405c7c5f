libweft_sources += files(
	'bursts.c', 'checksum.c', 'device.c', 'ethdev.c', 'kind.c', 'misses.c', 'node.c', 'options.c', 'pool.c',
	'port.c', 'queue.c', 'rules.c', 'setup.c', 'sharing.c', 'sleep.c', 'supervisor.c', 'tap.c')
