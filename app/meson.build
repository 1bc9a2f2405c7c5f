subdir('weft')
subdir('perf')
subdir('ctl')
subdir('examples')
