test('epstate', executable('test_epstate', 'test_epstate.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
