foreach name : ['figures', 'input', 'payload']
	test('perf_' + name,
		executable('test_' + name, 'test_' + name + '.c', link_with: perf_core,
			include_directories: internal_includes,
			dependencies: [cmocka, perf_dependencies]),
		suite: 'unit')
endforeach
