libweft_sources += files('crc32c.c')

if host_machine.cpu_family() == 'x86_64'
	libweft_sources += files('avx2.c', 'avx512.c')
endif
