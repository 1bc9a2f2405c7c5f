wraps = []
foreach name : ['aligned_alloc', 'asprintf', 'calloc', 'fmemopen', 'fopencookie', 'free', 'malloc',
	'mmap64', 'open_memstream', 'pthread_create', 'realloc', 'reallocarray', 'strdup', 'vasprintf']
	wraps += '-Wl,--wrap=' + name
endforeach

test('allocation',
	executable('test_allocation', 'test_allocation.c', 'failing.c', 'library.c', 'pipelines.c',
		dependencies: [pipeline_internal, cmocka], link_args: wraps),
	suite: 'unit', timeout: 300)
