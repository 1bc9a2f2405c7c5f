libweft_sources += files('fifo.c', 'region.c')
