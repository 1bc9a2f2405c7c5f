executable('echo-client', 'echo_client.c', dependencies: weft)
executable('echo-server', 'echo_server.c', dependencies: weft)
executable('custom-stage', 'custom_stage.c', dependencies: weft_pipeline)
