# The parts that need no link, which the unit tests use too.
perf_dependencies = [jansson, libm]
perf_core = static_library('perf-core',
	'histogram.c', 'payload.c', 'report.c', 'results.c', 'settings.c', 'traffic.c',
	include_directories: public_includes, dependencies: perf_dependencies)
