libweft_sources += files('address.c', 'prefix.c')
