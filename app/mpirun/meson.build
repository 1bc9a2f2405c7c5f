mpirun_program = configure_file(input: 'weft-mpirun.in', output: 'weft-mpirun',
	configuration: {
		'version': meson.project_version(),
		'providers': get_option('prefix') / get_option('libdir') / 'libfabric',
	},
	install_dir: get_option('bindir'))
