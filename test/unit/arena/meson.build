test('arena', executable('test_arena', 'test_arena.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
