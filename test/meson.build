cmocka = dependency('cmocka', required: false, disabler: true)

subdir('unit')
subdir('sim')
subdir('soak')
subdir('fuzz')
