leaks = meson.project_source_root() / 'test/leaks.supp'
test('af_xdp', executable('test_af_xdp', 'test_af_xdp.c', own_host,
	dependencies: [weft_internal, cmocka]), suite: 'unit', timeout: 180,
	env: {'LSAN_OPTIONS': 'use_poisoned=1:suppressions="@0@"'.format(leaks)})
