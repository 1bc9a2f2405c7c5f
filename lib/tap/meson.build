libweft_sources += files('membership.c', 'options.c', 'output.c', 'reassembly.c', 'tap.c', 'taps.c')
