simulator = static_library('simulator', 'puppet.c', 'scenario.c',
	'model/app.c', 'model/caches.c', 'model/content.c', 'model/party.c', 'model/receiver.c',
	'model/sender.c',
	'world/cubic.c', 'world/device.c', 'world/host.c', 'world/nat.c', 'world/network.c',
	'world/packet.c', 'world/world.c',
	dependencies: [weft_internal, cmocka])

rates = ['congestion', 'networks', 'sharing']
foreach name : rates + ['absence', 'addresses', 'bad_packets', 'batching', 'calls', 'closing',
		'counters', 'credit', 'crossing', 'crowds', 'keys', 'lossless', 'migration', 'opening',
		'path', 'random', 'repair', 'restart', 'runs', 'timeouts']
	source = (name in rates ? 'rates/' : '') + 'test_@0@.c'.format(name)
	test('sim-' + name,
		executable('sim-' + name, source, link_with: simulator,
			dependencies: [weft_internal, cmocka]),
		suite: 'sim', timeout: 900,
		priority: name in ['congestion', 'networks', 'random'] ? 1 : 0) # the longest start first
endforeach
