test('impair', executable('test_impair', 'test_impair.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
