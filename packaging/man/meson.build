# Made from --help, so that they cannot drift from the programs.
pages = {
	'weft': [weft_program, 'carry files, feeds and packets between machines, reliably and in order'],
	'weft-ctl': [ctl_program, 'look inside running Weft programs, check the host, and make keys'],
	'weft-perf': [perf_program, 'measure the latency and throughput of Weft on a link'],
	'weft-rsh': [rsh_program, 'run a command on another host, and carry its streams over Weft'],
}
if libfabric.found()
	pages += { 'weft-mpirun': [find_program(mpirun_program), 'run an MPI program over Weft'] }
endif

common = configure_file(input: 'common.h2m', output: 'common.h2m', configuration: {
	'DATA_DIR': get_option('prefix') / data_dir,
	'DOC_DIR': get_option('prefix') / doc_dir,
})

foreach name, page : pages
	custom_target(name + '.1', output: name + '.1',
		command: [help2man, '--no-info', '--name', page[1], '--include', common,
			'--help-option', '--help | sed -Ez -f "$HEADINGS"', '--output', '@OUTPUT@', page[0]],
		env: { 'HEADINGS': meson.current_source_dir() / 'headings.sed' },
		depend_files: 'headings.sed',
		install: true, install_dir: get_option('mandir') / 'man1')
endforeach
