foreach name : ['eal', 'eal_arguments', 'eal_spread', 'impair', 'link_options', 'memif', 'ring',
	'tap']
	test(name, executable('test_' + name, 'test_' + name + '.c',
		dependencies: [weft_internal, cmocka]), suite: 'unit', timeout: 180)
endforeach
