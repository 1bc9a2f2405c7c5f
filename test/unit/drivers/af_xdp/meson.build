test('af_xdp', executable('test_af_xdp', 'test_af_xdp.c', own_host,
	dependencies: [weft_internal, cmocka]), suite: 'unit', timeout: 180)
