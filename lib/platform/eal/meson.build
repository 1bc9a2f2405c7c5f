libweft_sources += files(
	'arguments.c', 'causes.c', 'demands.c', 'preflight.c',
	'eal.c', 'interrupts.c', 'lcores.c', 'lcores_spread.c',
	'log.c', 'options.c')
