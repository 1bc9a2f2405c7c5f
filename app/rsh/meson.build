# Its two stages are its own, and need more than libweft-pipeline exports.
rsh_program = executable('weft-rsh', 'client.c', 'frames.c', 'login.c', 'main.c', 'output_thread.c',
	'request.c', 'server.c', 'session.c', 'shell_stage.c', 'stdio_stage.c',
	dependencies: pipeline, install: true, install_rpath: install_rpath)
