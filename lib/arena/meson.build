libweft_sources += files('arena.c')
