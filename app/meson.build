subdir('weft')
subdir('perf')
subdir('ctl')
subdir('rsh')
subdir('examples')
if libfabric.found()
	subdir('mpirun')
endif
