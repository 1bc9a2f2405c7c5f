libweft_sources += files('af_packet.c')
