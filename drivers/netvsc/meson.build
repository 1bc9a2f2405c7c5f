libweft_sources += files('netvsc.c')
