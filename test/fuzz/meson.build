fuzzers = {
	'clients': [files('clients.c'), [weft_internal]],
	'frames': [files('frames.c'), [weft_internal, cmocka]],
	'packets': [files('packets.c', 'host.c', 'host_link.c'), [weft_internal]],
	'pipeline': [files('pipeline.c'), [pipeline_internal]],
}

foreach name, parts : fuzzers
	if get_option('fuzzers')
		executable(name, parts[0], dependencies: parts[1], link_args: '-fsanitize=fuzzer')
	else
		# Never built, but it gives clang-tidy their flags.
		static_library(name, parts[0], dependencies: parts[1], build_by_default: false)
	endif
endforeach
