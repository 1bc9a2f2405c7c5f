test('tap', executable('test_tap', 'test_tap.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
