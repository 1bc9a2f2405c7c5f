executable('instructions', 'instructions.c', dependencies: weft_internal)

zeromq = dependency('libzmq', required: false, include_type: 'system')
if zeromq.found()
	executable('zeromq', 'zeromq.c', dependencies: zeromq)
endif
