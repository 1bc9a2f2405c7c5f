# Only libweft's public headers and exported symbols. Its helper thread may outlive libfabric.
version_parts = meson.project_version().split('.')
fabric_provider = shared_module('weft-fi',
	files(
		'provider.c', 'settings.c',
		'objects/address_vector.c', 'objects/atomic_calls.c', 'objects/calls.c',
		'objects/completion_queue.c', 'objects/counter.c', 'objects/domain.c',
		'objects/endpoint.c', 'objects/event_queue.c', 'objects/info.c', 'objects/interface.c',
		'objects/link_choice.c', 'objects/message_calls.c', 'objects/progress.c',
		'objects/region.c', 'objects/rma_calls.c', 'objects/wakeup.c',
		'protocol/address.c', 'protocol/arithmetic.c', 'protocol/connection.c',
		'protocol/high_flow.c', 'protocol/low_flow.c', 'protocol/matching.c',
		'protocol/message.c', 'protocol/operation.c', 'protocol/peer.c', 'protocol/receive.c',
		'protocol/send.c', 'protocol/table.c', 'protocol/target.c'),
	c_args: ['-DWEFT_VERSION_MAJOR=' + version_parts[0], '-DWEFT_VERSION_MINOR=' + version_parts[1]],
	dependencies: [weft, support, libfabric, threads],
	gnu_symbol_visibility: 'hidden',
	link_args: '-Wl,-z,nodelete',
	install: true,
	install_dir: get_option('libdir') / 'libfabric',
	install_rpath: needs_rpath ? '$ORIGIN/..' : '')
