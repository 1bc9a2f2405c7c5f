test('wire', executable('test_wire', 'test_wire.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
