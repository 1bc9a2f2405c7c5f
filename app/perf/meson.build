# Of lib/ it takes only the parser of units, so that they mean the same as in pipeline files.
perf_includes = [public_includes, include_directories('../../lib')]
perf_dependencies = [support, jansson, libm]

# The parts that need no link, which the unit tests use too.
perf_core = static_library('perf-core',
	'address.c', 'complaint.c', 'control.c', 'histogram.c', 'outcome.c', 'payload.c', 'report.c',
	'report_data.c', 'report_table.c', 'request.c',
	'results.c', 'settings.c', 'size_file.c', 'sizes.c', 'text_file.c', 'traffic.c',
	include_directories: perf_includes, dependencies: perf_dependencies)

perf_program = executable('weft-perf', 'main.c', 'options.c',
	# Carriers
	'raw.c', 'raw_port.c', 'raw_routed.c', 'raw_socket.c', 'udp.c', 'weft_carrier.c',
	'weft_turn.c',
	# One end of a run
	'counters.c', 'end.c', 'end_slice.c', 'end_wait.c', 'live.c', 'meter.c',
	'patience.c', 'rounds.c',
	# Both ends on one host
	'launch.c', 'pair.c', 'scaling.c',
	# Two hosts
	'hosts.c', 'line.c', 'seat.c', 'site.c', 'site_direct.c', 'site_threads.c',
	# The prompt
	'commands.c', 'prompt.c', 'session.c', 'show.c',
	include_directories: perf_includes, link_with: perf_core,
	dependencies: [weft, dpdk, threads, perf_dependencies],
	install: true, install_rpath: install_rpath)
