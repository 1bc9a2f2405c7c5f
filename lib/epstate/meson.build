libweft_sources += files('epstate.c')
