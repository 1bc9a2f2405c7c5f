# Of lib/ it takes only the parser of units, so that they mean the same as in pipeline files.
perf_includes = [public_includes, include_directories('../../lib')]
perf_dependencies = [jansson, libm]

# The parts that need no link, which the unit tests use too.
perf_core = static_library('perf-core',
	'histogram.c', 'payload.c', 'report.c', 'results.c', 'settings.c', 'traffic.c',
	'../../lib/pipeline/quantity.c',
	include_directories: perf_includes, dependencies: perf_dependencies)

perf_program = executable('weft-perf', 'control.c', 'end.c', 'launch.c', 'main.c', 'patience.c', 'raw_port.c',
	'raw_socket.c', 'rounds.c', 'scaling.c', 'weft_carrier.c',
	include_directories: perf_includes, link_with: perf_core,
	dependencies: [weft, dpdk, threads, perf_dependencies],
	install: true, install_rpath: install_rpath)
