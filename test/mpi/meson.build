mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
	executable('mpi-features', 'features.c', dependencies: mpi)
endif
