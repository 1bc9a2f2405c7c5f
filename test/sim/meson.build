simulator = static_library('simulator', 'puppet.c', 'scenario.c',
	'model/app.c', 'model/caches.c', 'model/content.c', 'model/party.c', 'model/receiver.c',
	'model/sender.c',
	'world/cubic.c', 'world/device.c', 'world/host.c', 'world/nat.c', 'world/network.c',
	'world/packet.c', 'world/world.c',
	dependencies: [weft_internal, cmocka])

foreach folder, names : {
	'rates': ['congestion', 'networks', 'sharing'],
	'connect': ['addresses', 'closing', 'crossing', 'opening', 'restart', 'timeouts'],
	'.': ['absence', 'bad_packets', 'batching', 'calls', 'counters', 'credit', 'crowds', 'keys',
		'lossless', 'migration', 'path', 'random', 'repair', 'runs'],
}
	foreach name : names
		test('sim-' + name,
			executable('sim-' + name, folder / 'test_@0@.c'.format(name), link_with: simulator,
				dependencies: [weft_internal, cmocka]),
			# Its crowds would take minutes under ASan, which has sim-crowds and the other rates.
			suite: name == 'congestion' ? ['sim', 'unsanitized'] : 'sim', timeout: 900,
			priority: name in ['congestion', 'networks', 'random'] ? 1 : 0) # the longest start first
	endforeach
endforeach
