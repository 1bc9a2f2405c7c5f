foreach name, suites : { 'socket': ['unit'], 'shared_port': ['unit', 'threads'] }
	test(name, executable('test_' + name, 'test_' + name + '.c',
		dependencies: [weft_internal, cmocka]), suite: suites, timeout: 120)
endforeach
