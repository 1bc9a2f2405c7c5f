mpirun_program = configure_file(input: 'weft-mpirun.in', output: 'weft-mpirun',
	configuration: {
		'version': meson.project_version(),
		'libraries': get_option('prefix') / get_option('libdir'),
	},
	install_dir: get_option('bindir'))

shared_module('weft-dynamic-windows', 'dynamic_windows.c', override_options: 'b_sanitize=none',
	install: true, install_dir: get_option('libdir') / 'weft')
