libweft_sources += files('devargs.c', 'discovery.c', 'interface.c', 'isolation.c',
	'kernel_neighbours.c', 'mlx5.c')
