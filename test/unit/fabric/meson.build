# They load the module through libfabric, as a program would.
provider_directory = '-DPROVIDER_DIRECTORY="@0@"'.format(meson.project_build_root() / 'lib/fabric')
fabric_node = static_library('fabric_node', 'node.c',
	c_args: provider_directory, dependencies: [support, libfabric, cmocka])

foreach name : ['batches', 'completion', 'info', 'matching', 'memory', 'multi_receive', 'objects',
		'parameters', 'peers', 'threads', 'transfer', 'unexpected']
	test('fabric_' + name, executable('test_' + name, 'test_' + name + '.c',
			c_args: provider_directory, export_dynamic: name in ['batches', 'memory'],
			link_with: fabric_node, link_depends: fabric_provider,
			dependencies: [weft, support, libfabric, cmocka, threads]),
		# A library that libfabric loads would otherwise catch signals.
		env: ['IPATH_NO_BACKTRACE=1'],
		suite: name == 'threads' ? ['unit', 'threads'] : ['unit'], timeout: 120)
endforeach
