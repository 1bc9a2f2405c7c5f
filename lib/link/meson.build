libweft_sources += files('address.c')
