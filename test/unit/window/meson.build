test('window', executable('test_window', 'test_window.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
