foreach name : ['aead', 'noise', 'key_file']
	test('crypto_' + name,
		executable('test_' + name, 'test_' + name + '.c', dependencies: [weft_internal, jansson, cmocka]),
		suite: 'unit')
endforeach
