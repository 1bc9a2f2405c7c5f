# Of lib/ it takes only the parser of units, so that they mean the same as in pipeline files.
perf_includes = [public_includes, include_directories('../../lib', '../..')]
perf_dependencies = [support, jansson, libm]

# The parts that need no link, which the unit tests use too.
perf_core = static_library('perf-core',
	'options/address.c', 'control/control.c', 'report/histogram.c', 'report/outcome.c', 'carriers/payload.c', 'report/report.c',
	'report/report_data.c', 'report/report_table.c', 'control/request.c',
	'report/results.c', 'options/settings.c', 'options/size_file.c', 'options/sizes.c', 'options/text_file.c', 'carriers/traffic.c',
	include_directories: perf_includes, dependencies: perf_dependencies)

perf_program = executable('weft-perf', 'main.c', 'options/options.c',
	# Carriers
	'carriers/raw.c', 'carriers/raw_port.c', 'carriers/raw_routed.c', 'carriers/raw_socket.c', 'carriers/udp.c', 'carriers/weft_carrier.c',
	'carriers/weft_turn.c',
	# One end of a run
	'run/counters.c', 'run/end.c', 'run/end_slice.c', 'run/end_wait.c', 'report/live.c', 'run/meter.c',
	'run/stall_watchdog.c', 'run/rounds.c',
	# Both ends on one host
	'run/processes.c', 'run/links.c', 'run/scaling.c',
	# Two hosts
	'run/two_hosts.c', 'control/control_channel.c', 'run/lcore.c', 'run/host.c', 'run/controller.c', 'run/site_threads.c',
	# The prompt
	'prompt/commands.c', 'prompt/prompt.c', 'prompt/session.c', 'prompt/show.c',
	include_directories: perf_includes, link_with: perf_core,
	dependencies: [weft, dpdk, threads, perf_dependencies],
	install: true, install_rpath: install_rpath)
