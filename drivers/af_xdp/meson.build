libweft_sources += files('af_xdp.c')
