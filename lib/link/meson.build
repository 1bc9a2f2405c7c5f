libweft_sources += files('address.c', 'peer.c', 'prefix.c')
