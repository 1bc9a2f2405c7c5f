libweft_sources += files('clock.c', 'entropy.c', 'memory.c')
