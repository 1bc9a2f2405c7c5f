libweft_sources += files(
	'admission.c', 'attachment.c', 'demux.c', 'directory.c', 'endpoint.c', 'poll.c',
	'scheduler.c', 'wheel.c', 'worker.c')
