libweft_sources += files(
	'admission.c', 'attachment.c', 'deadlines.c', 'demux.c', 'directory.c', 'endpoint.c',
	'path_probe.c', 'poll.c', 'scheduler.c', 'sleep.c', 'spare_ports.c', 'steering.c', 'worker.c')
