libweft_sources += files('impair.c', 'impair_link.c')
