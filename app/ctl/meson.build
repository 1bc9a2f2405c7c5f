ctl_program = executable('weft-ctl', 'format.c', 'main.c', 'metrics.c', 'process.c', 'tables.c', 'top.c',
	include_directories: include_directories('../../lib'), dependencies: [weft, jansson],
	install: true)
