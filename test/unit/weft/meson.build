foreach name : ['link_options', 'options', 'wait']
	test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_dependencies),
		suite: name == 'wait' ? ['unit', 'threads'] : 'unit', timeout: 180)
endforeach
