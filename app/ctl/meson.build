executable('weft-ctl', 'main.c', dependencies: weft)
