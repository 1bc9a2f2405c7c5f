executable('idle_peers', 'idle_peers.c', dependencies: weft)
executable('instructions', 'instructions.c', dependencies: weft_internal)
executable('relay', 'relay.c', include_directories: include_directories('..'))
executable('served_port', 'served_port.c', dependencies: [weft, threads])
executable('user_code', 'user_code.c', dependencies: weft)
shared_module('small_buffers', 'small_buffers.c', name_prefix: '')

zeromq = dependency('libzmq', required: false, include_type: 'system')
if zeromq.found()
	executable('zeromq', 'zeromq.c', dependencies: zeromq)
endif
