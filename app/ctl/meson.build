ctl_program = executable('weft-ctl', 'doctor.c', 'format.c', 'main.c', 'metrics.c', 'process.c', 'tables.c', 'top.c',
	include_directories: include_directories('../../lib'), dependencies: [weft, weft_host, jansson],
	install: true, install_rpath: install_rpath)
