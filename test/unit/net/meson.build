foreach name : ['addresses', 'arp', 'discovery', 'framing', 'icmp', 'neighbours']
	test(name, executable('test_' + name, 'test_' + name + '.c',
		dependencies: [weft_internal, cmocka]), suite: 'unit', timeout: 180)
endforeach
