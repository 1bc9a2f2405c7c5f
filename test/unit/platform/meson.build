foreach name : ['eal', 'eal_arguments', 'eal_spread']
	test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_dependencies),
		suite: 'unit', timeout: 180)
endforeach

test('host', executable('test_host', 'test_host.c', dependencies: [weft_host, cmocka]),
	suite: 'unit', timeout: 180)
