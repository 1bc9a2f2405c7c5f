foreach name : ['deadlines', 'directory', 'rebinding', 'scale']
	test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_dependencies),
		suite: 'unit', timeout: 180)
endforeach
