executable('weft', 'main.c', dependencies: weft_pipeline)
