# The headers include nothing of DPDK's or of any other library's, so this requires no package.
import('pkgconfig').generate(name: 'weft',
	description: 'Reliable, ordered messages over UDP, on DPDK ports or kernel sockets',
	libraries: ['-L${libdir}', '-lweft-pipeline', '-lweft', needs_rpath ? '-Wl,-rpath,${libdir}' : []])

foreach unit : ['weft@.service', 'weft-serve@.service']
	configure_file(input: unit + '.in', output: unit,
		configuration: {
			'BINDIR': get_option('prefix') / get_option('bindir'),
			'PIPELINES': get_option('prefix') / data_dir / 'pipelines',
		},
		install_dir: 'lib/systemd/system')
endforeach
install_data('sysusers.conf', rename: 'weft.conf', install_dir: 'lib/sysusers.d')

install_data('../wireshark/weft.lua', install_dir: get_option('libdir') / 'wireshark/plugins')

install_data('../README.md', '../CHANGELOG.md', install_dir: doc_dir)
install_subdir('../doc', install_dir: doc_dir)
install_subdir('../app/examples', install_dir: doc_dir, exclude_files: 'meson.build')

help2man = find_program('help2man', required: get_option('man'))
if help2man.found()
	subdir('man')
endif
