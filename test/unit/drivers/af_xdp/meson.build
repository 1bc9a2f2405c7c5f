test('af_xdp', executable('test_af_xdp', 'test_af_xdp.c', '../mlx5/host.c',
	dependencies: [weft_internal, cmocka]), suite: 'unit', timeout: 180)
