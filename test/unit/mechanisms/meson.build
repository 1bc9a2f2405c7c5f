emulated_kernels = []
if host_machine.cpu_family() == 'x86_64'
	# Its wide vectors never cross a call, so their ABI does not matter.
	emulated_kernels = static_library('emulated-avx512', 'emulated_avx512.c', c_args: '-Wno-psabi',
		include_directories: internal_includes)
endif

foreach name : ['arena', 'checksum', 'epstate', 'fifo', 'fifo_model', 'window']
	test(name, executable('test_' + name, 'test_' + name + '.c', link_with: emulated_kernels,
		dependencies: [weft_internal, cmocka]),
		suite: name == 'fifo' ? ['unit', 'threads'] : 'unit', timeout: 120)
endforeach
