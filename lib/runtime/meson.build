libweft_sources += files('clock.c', 'drivers.c', 'eal.c', 'eal_arguments.c', 'eal_causes.c', 'eal_interrupts.c',
	'eal_log.c', 'eal_options.c', 'entropy.c', 'lcores.c', 'lcores_spread.c', 'memory.c', 'sleeper.c')
libweft_sources += files('../weft/eal.c', '../weft/link.c')
