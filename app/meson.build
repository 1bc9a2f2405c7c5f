subdir('weft')
subdir('perf')
subdir('examples')
