emulated_kernels = []
if host_machine.cpu_family() == 'x86_64'
	# Its wide vectors never cross a call, so their ABI does not matter.
	emulated_kernels = static_library('emulated-avx512', 'emulated_avx512.c', c_args: '-Wno-psabi',
		include_directories: internal_includes)
endif

test('checksum', executable('test_checksum', 'test_checksum.c', link_with: emulated_kernels,
	dependencies: unit_dependencies), suite: 'unit', timeout: 180)
