libweft_sources += files(
	'arp.c', 'discovery.c', 'groups.c', 'icmp.c', 'input.c', 'neighbours.c', 'net.c', 'output.c',
	'packet.c', 'ports.c', 'resolution.c', 'subnet.c')
