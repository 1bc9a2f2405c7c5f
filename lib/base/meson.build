libweft_sources += files('error.c', 'pool.c')
