executable('instructions', 'instructions.c', dependencies: weft_internal)
executable('relay', 'relay.c', include_directories: include_directories('..'))
executable('user_code', 'user_code.c', dependencies: weft)
shared_module('small_buffers', 'small_buffers.c', name_prefix: '')

zeromq = dependency('libzmq', required: false, include_type: 'system')
if zeromq.found()
	executable('zeromq', 'zeromq.c', dependencies: zeromq)
endif
