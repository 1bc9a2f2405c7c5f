libweft_sources += files('memif.c', 'relay.c')
