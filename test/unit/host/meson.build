test('host', executable('test_host', 'test_host.c', dependencies: [weft_host, cmocka]),
	suite: 'unit', timeout: 180)
