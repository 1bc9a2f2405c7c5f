libweft_sources += files('address.c', 'tap.c')
