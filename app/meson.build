subdir('weft')
subdir('perf')
subdir('ctl')
subdir('examples')
if libfabric.found()
	subdir('mpirun')
endif
