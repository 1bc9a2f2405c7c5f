weft_program = executable('weft', 'main.c', dependencies: weft_pipeline,
	install: true, install_rpath: install_rpath)
