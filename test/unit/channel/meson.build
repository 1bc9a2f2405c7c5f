test('channel', executable('test_channel', 'test_channel.c', dependencies: unit_dependencies),
	suite: ['unit', 'threads'], timeout: 120)
