foreach name : ['directory', 'rebinding', 'scale', 'wheel']
	test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_dependencies),
		suite: 'unit', timeout: 180)
endforeach
