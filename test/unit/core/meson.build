foreach name : ['directory', 'options', 'pool', 'prefix', 'scale', 'wait', 'wheel', 'wire']
	test(name, executable('test_' + name, 'test_' + name + '.c',
		dependencies: [weft_internal, cmocka]),
		suite: name == 'wait' ? ['unit', 'threads'] : 'unit', timeout: 120)
endforeach
