executable('weft', 'main.c', dependencies: pipeline)
