test('pool', executable('test_pool', 'test_pool.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
