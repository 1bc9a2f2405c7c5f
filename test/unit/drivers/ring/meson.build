test('ring', executable('test_ring', 'test_ring.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
