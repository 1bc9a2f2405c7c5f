libweft_sources += files('bpf_log.c')
