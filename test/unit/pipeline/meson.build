foreach name : ['feed_timing', 'flow_hash', 'journal', 'option', 'pattern', 'place', 'splitter']
	test('pipeline_' + name,
		executable('test_' + name, 'test_' + name + '.c', dependencies: [pipeline, cmocka]),
		suite: 'unit')
endforeach

# It stands in for libweft and the next stage, so it links neither.
test('pipeline_inbound',
	executable('test_inbound', 'test_inbound.c', objects: libpipeline.extract_objects('remote/inbound.c'),
		include_directories: [pipeline_includes, public_includes],
		dependencies: [jansson, cmocka]),
	suite: 'unit')

test('pipeline_custom',
	executable('test_custom', 'test_custom.c', dependencies: [weft_pipeline, cmocka]),
	suite: 'unit')

test('pipeline_crowd',
	executable('test_crowd', 'test_crowd.c', dependencies: [pipeline, cmocka],
		link_args: '-Wl,--wrap=weft_poll,--wrap=stream_push,--wrap=fifo_writer_catch_up,--wrap=stage_time_has_come'),
	suite: 'unit', timeout: 120)

# localedef gives status 1 for the categories that the definition leaves out.
comma_locale = custom_target(input: ['comma.charmap', 'comma.locale'], output: 'comma',
	command: ['sh', '-c', 'localedef --quiet -c -f "$0" -i "$1" "$2"; test -s "$2/LC_NUMERIC"',
		'@INPUT0@', '@INPUT1@', '@OUTPUT@'],
	build_by_default: true)
test('pipeline_locale',
	executable('test_locale', 'test_locale.c', dependencies: [pipeline, cmocka]),
	env: {'LOCPATH': meson.current_build_dir()}, depends: comma_locale, suite: 'unit')
