cmocka = dependency('cmocka', required: false, disabler: true)

subdir('unit')
subdir('mpi')
subdir('sim')
subdir('soak')
subdir('fuzz')
subdir('bench')
