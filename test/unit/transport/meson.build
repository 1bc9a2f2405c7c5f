foreach name : ['congestion', 'sack', 'share_probe', 'wire']
	test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_dependencies),
		suite: 'unit', timeout: 180)
endforeach
