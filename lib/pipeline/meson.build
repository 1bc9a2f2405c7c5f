# Only libweft's public headers and exported symbols, as for any other user of it.
pipeline_includes = include_directories('..')
pipeline_dependencies = [weft, support, isal, jansson, libm, numa, pcap, threads]

# Tests link this, to reach what the shared library hides.
libpipeline = static_library('pipeline',
	files(
		'journal.c', 'stream_format.c',
		'cli/command.c', 'cli/console.c', 'cli/describe.c', 'cli/schema.c',
		'config/document.c', 'config/option.c', 'config/problem.c',
		'fd/command.c', 'fd/fd_sink.c', 'fd/fd_source.c',
		'fifo/fanout.c', 'fifo/fifo_writer.c',
		'file/child.c', 'file/destination.c', 'file/file_format.c', 'file/file_source.c',
		'file/input_check.c', 'file/io_thread.c', 'file/output.c', 'file/pcap_file.c',
		'file/reader.c', 'file/splitter.c', 'file/writer.c',
		'plan/catalogue.c', 'plan/files.c', 'plan/flow.c', 'plan/links.c', 'plan/place.c',
		'plan/plan.c',
		'remote/backlog.c', 'remote/connection.c', 'remote/connection_set.c', 'remote/health.c',
		'remote/inbound.c', 'remote/lookup.c', 'remote/notices.c',
		'remote/outbound.c', 'remote/reconnect.c',
		'run/drop_report.c', 'run/log.c', 'run/loop.c', 'run/pipelines.c', 'run/place.c',
		'run/publish.c', 'run/report.c', 'run/run.c', 'run/stage.c', 'run/stream.c',
		'run/wait_queue.c', 'run/wakeup.c', 'run/watch.c',
		'stages/balance.c', 'stages/dequeue.c', 'stages/discard.c', 'stages/enqueue.c',
		'stages/filter.c', 'stages/generate.c', 'stages/limit.c', 'stages/read.c',
		'stages/recv.c', 'stages/reply.c', 'stages/run.c', 'stages/send.c', 'stages/serve.c',
		'stages/stages.c', 'stages/tee.c', 'stages/verify.c', 'stages/write.c',
		'stages/shared/custom.c', 'stages/shared/flow_hash.c', 'stages/shared/pattern.c',
		'stages/shared/relay.c',
		'stages/tap/capture.c', 'stages/tap/inject.c', 'stages/tap/playout.c',
		'stages/tap/tap_sink.c', 'stages/tap/tap_source.c', 'stages/tap/udp_in.c',
		'stages/tap/udp_out.c',
		'stages/tcp/tcp_address.c', 'stages/tcp/tcp_connection.c', 'stages/tcp/tcp_in.c',
		'stages/tcp/tcp_out.c'),
	include_directories: pipeline_includes,
	dependencies: pipeline_dependencies,
	pic: true)

pipeline = declare_dependency(link_with: libpipeline, include_directories: pipeline_includes,
	dependencies: pipeline_dependencies)

libweft_pipeline = shared_library('weft-pipeline',
	link_whole: libpipeline,
	version: meson.project_version(),
	dependencies: pipeline_dependencies,
	install: true,
	install_rpath: needs_rpath ? '$ORIGIN' : '',
	link_depends: '../weft/weft.map',
	link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / '../weft/weft.map'])

weft_pipeline = declare_dependency(link_with: libweft_pipeline, dependencies: weft)

# Both libraries, static, for tests that wrap or instrument all of them.
pipeline_internal = declare_dependency(link_with: libpipeline, link_whole: libweft_internal,
	include_directories: internal_includes, dependencies: [libweft_dependencies, jansson, pcap])
