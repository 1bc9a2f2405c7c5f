subdir('host')
subdir('eal')
libweft_sources += files('clock.c', 'entropy.c', 'sleeper.c')
