subdir('host')
subdir('eal')
libweft_sources += files('clock.c', 'entropy.c', 'memory.c', 'sleeper.c')
