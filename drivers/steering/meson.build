libweft_sources += files('inbox.c', 'ports.c', 'steering.c')
