libweft_sources += files('attach.c', 'bursts.c', 'ports.c', 'shared.c')
