# Only libweft's public headers and exported symbols. Its helper thread may outlive libfabric.
version_parts = meson.project_version().split('.')
fabric_provider = shared_module('weft-fi',
	'address.c', 'bell.c', 'calls.c', 'connection.c', 'counter.c', 'domain.c', 'endpoint.c',
	'event_queue.c', 'high_flow.c', 'info.c', 'message.c', 'operation.c', 'peer.c', 'place.c',
	'progress.c', 'provider.c', 'queue.c', 'receive.c', 'region.c', 'send.c', 'settings.c',
	'vector.c',
	c_args: ['-DWEFT_VERSION_MAJOR=' + version_parts[0], '-DWEFT_VERSION_MINOR=' + version_parts[1]],
	include_directories: include_directories('..'),
	dependencies: [weft, libfabric, threads],
	gnu_symbol_visibility: 'hidden',
	link_args: '-Wl,-z,nodelete',
	install: true,
	install_dir: get_option('libdir') / 'libfabric',
	install_rpath: needs_rpath ? '$ORIGIN/..' : '')
