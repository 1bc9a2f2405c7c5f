test('serve', executable('test_serve', 'test_serve.c', dependencies: unit_dependencies),
	suite: ['unit', 'threads'], timeout: 120)
