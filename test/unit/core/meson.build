foreach name : ['directory', 'monitor', 'options', 'pool', 'prefix', 'scale', 'wait', 'wheel', 'wire']
	test(name, executable('test_' + name, 'test_' + name + '.c',
		dependencies: [weft_internal, cmocka]),
		suite: name in ['monitor', 'wait'] ? ['unit', 'threads'] : 'unit', timeout: 120)
endforeach
