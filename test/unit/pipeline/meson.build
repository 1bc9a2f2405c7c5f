foreach name : ['cutter', 'flow_hash', 'journal', 'option', 'pattern', 'place']
	test('pipeline_' + name,
		executable('test_' + name, 'test_' + name + '.c', dependencies: [pipeline, cmocka]),
		suite: 'unit')
endforeach

# It stands in for libweft and the next stage, so it links neither.
test('pipeline_inbound',
	executable('test_inbound', 'test_inbound.c', objects: libpipeline.extract_objects('inbound.c'),
		include_directories: [pipeline_includes, public_includes],
		dependencies: [jansson, cmocka]),
	suite: 'unit')

test('pipeline_custom',
	executable('test_custom', 'test_custom.c', dependencies: [weft_pipeline, cmocka]),
	suite: 'unit')
