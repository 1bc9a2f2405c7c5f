libweft_sources += files(
	'admission.c', 'attachment.c', 'demux.c', 'directory.c', 'endpoint.c', 'poll.c',
	'scheduler.c', 'sleep.c', 'steering.c', 'wheel.c', 'worker.c')
