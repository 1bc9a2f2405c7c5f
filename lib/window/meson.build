libweft_sources += files('window.c')
