test('memif', executable('test_memif', 'test_memif.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
