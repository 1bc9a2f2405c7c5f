test('prefix', executable('test_prefix', 'test_prefix.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
