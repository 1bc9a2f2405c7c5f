libweft_sources += files('counters.c', 'page.c', 'registry.c', 'server.c', 'telemetry.c')
