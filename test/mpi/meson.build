mpi = dependency('ompi-c', required: false, include_type: 'system')
if mpi.found()
	foreach name : ['datatypes', 'features', 'groups', 'one_sided']
		executable('mpi-' + name, name + '.c', dependencies: mpi)
	endforeach
endif
