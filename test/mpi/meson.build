mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
	foreach name : ['datatypes', 'features']
		executable('mpi-' + name, name + '.c', dependencies: mpi)
	endforeach
endif
