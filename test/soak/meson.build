executable('soak-peer', 'end.c', 'peer.c', include_directories: include_directories('..'),
	dependencies: weft)
