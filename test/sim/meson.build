simulator = static_library('simulator', 'puppet.c', 'scenario.c',
	'model/app.c', 'model/content.c', 'model/party.c', 'model/receiver.c', 'model/sender.c',
	'world/device.c', 'world/host.c', 'world/nat.c', 'world/network.c', 'world/packet.c',
	'world/world.c',
	dependencies: [weft_internal, cmocka])

foreach name : ['absence', 'addresses', 'bad_packets', 'calls', 'closing', 'congestion',
		'counters', 'credit', 'crossing', 'crowds', 'keys', 'migration', 'opening', 'path',
		'random', 'repair', 'restart', 'runs', 'sharing']
	test('sim-' + name,
		executable('sim-' + name, 'test_@0@.c'.format(name), link_with: simulator,
			dependencies: [weft_internal, cmocka]),
		suite: 'sim', timeout: 900,
		priority: name in ['congestion', 'random'] ? 1 : 0) # the longest start first
endforeach
