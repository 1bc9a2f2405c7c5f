libweft_sources += files('crc32c.c')
