libweft_sources += files(
	'arp.c', 'discovery.c', 'groups.c', 'icmp.c', 'input.c', 'membership.c', 'neighbours.c', 'net.c',
	'output.c', 'packet.c', 'ports.c', 'reassembly.c', 'resolution.c', 'subnet.c', 'tap_output.c',
	'taps.c')
