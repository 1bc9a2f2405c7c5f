libweft_sources += files('keyed_hash.c')
