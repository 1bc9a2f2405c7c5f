# They load the module through libfabric, as a program would.
provider_directory = '-DPROVIDER_DIRECTORY="@0@"'.format(meson.project_build_root() / 'lib/fabric')
fabric_node = static_library('fabric_node', 'node.c',
	c_args: provider_directory, dependencies: [support, libfabric, cmocka])

foreach name : ['addresses', 'atomics', 'batches', 'completion', 'info', 'matching', 'memory',
		'multi_receive', 'objects', 'parameters', 'peers', 'rma', 'threads', 'transfer', 'unexpected']
	program = executable('test_' + name, 'test_' + name + '.c',
		c_args: provider_directory, export_dynamic: name in ['addresses', 'batches', 'memory'],
		link_with: fabric_node, link_depends: fabric_provider,
		dependencies: [weft, support, libfabric, cmocka, threads])
	foreach shm : name in ['rma', 'threads', 'transfer', 'unexpected'] ? ['', '_shm'] : ['']
		test('fabric_' + name + shm, program,
			# A library that libfabric loads would otherwise catch signals.
			env: ['IPATH_NO_BACKTRACE=1', 'FI_WEFT_SHM=' + (shm == '' ? '0' : '1')],
			suite: name == 'threads' ? ['unit', 'threads'] : ['unit'], timeout: 120)
	endforeach
endforeach
