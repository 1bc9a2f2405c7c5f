libweft_sources += files('error.c')
