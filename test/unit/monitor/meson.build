test('monitor', executable('test_monitor', 'test_monitor.c', dependencies: unit_dependencies),
	suite: ['unit', 'threads'], timeout: 180)
