libweft_sources += files('bursts.c', 'names.c', 'peers.c', 'shm.c')
