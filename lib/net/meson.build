libweft_sources += files('arp.c', 'ipv4.c', 'neighbours.c', 'net.c', 'resolution.c', 'subnet.c')
