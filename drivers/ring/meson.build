libweft_sources += files('ring.c')

# rte_eth_from_rings() is in a driver, and libdpdk.pc lists none.
dpdk = declare_dependency(dependencies: [dpdk, cc.find_library('rte_net_ring')])
