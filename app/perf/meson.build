# Of lib/ it takes lib/support, so that units mean the same as in pipeline files, and lib/channel
# for raw.
perf_includes = [public_includes, include_directories('../../lib', '../..')]
perf_dependencies = [support, jansson, libm]

# The parts that need no link, which the unit tests use too.
perf_core = static_library('perf-core',
	'carriers/payload.c', 'carriers/traffic.c',
	'control/control.c', 'control/request.c',
	'options/address.c', 'options/settings.c', 'options/size_file.c', 'options/sizes.c',
	'options/text_file.c',
	'report/histogram.c', 'report/outcome.c', 'report/report.c', 'report/report_data.c',
	'report/report_table.c', 'report/results.c',
	include_directories: perf_includes, dependencies: perf_dependencies)

# These need a link, and the tests of --qualify use them too.
perf_qualify = static_library('perf-qualify',
	'qualify/checks.c', 'qualify/client.c', 'qualify/facts.c', 'qualify/message.c',
	'qualify/qualify.c', 'qualify/queues.c', 'qualify/responder.c',
	'run/counters.c', 'run/links.c', 'run/port.c', 'run/signals.c',
	include_directories: perf_includes, link_with: perf_core,
	dependencies: [dpdk.partial_dependency(compile_args: true, includes: true), perf_dependencies])

perf_program = executable('weft-perf', 'main.c',
	'carriers/raw.c', 'carriers/raw_channel.c', 'carriers/raw_port.c', 'carriers/raw_routed.c',
	'carriers/raw_socket.c', 'carriers/udp.c', 'carriers/weft_carrier.c', 'carriers/weft_turn.c',
	'control/control_channel.c',
	'options/options.c',
	'prompt/commands.c', 'prompt/prompt.c', 'prompt/session.c', 'prompt/show.c',
	'report/live.c',
	'run/controller.c', 'run/end.c', 'run/end_slice.c', 'run/end_wait.c',
	'run/host.c', 'run/meter.c', 'run/one_host.c', 'run/remote_lcore.c',
	'run/rounds.c', 'run/scaling.c', 'run/stall_watchdog.c', 'run/two_hosts.c',
	include_directories: perf_includes, link_with: perf_qualify,
	dependencies: [weft, channel, dpdk, threads, perf_dependencies],
	install: true, install_rpath: install_rpath)
