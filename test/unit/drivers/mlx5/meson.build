foreach name : ['discovery', 'kernel_neighbours']
	test('mlx5_' + name, executable('test_' + name, 'test_' + name + '.c', own_host,
		dependencies: [weft_internal, cmocka], export_dynamic: true), suite: 'unit', timeout: 180)
endforeach

card_wraps = []
foreach function : ['ioctl', 'rte_dev_probe', 'rte_eal_has_pci', 'rte_eth_dev_configure',
		'rte_eth_dev_callback_register', 'rte_eth_dev_get_port_by_name', 'rte_eth_dev_info_get',
		'rte_eth_dev_start', 'rte_eth_dev_stop', 'rte_flow_create', 'rte_flow_destroy',
		'rte_flow_isolate']
	card_wraps += '-Wl,--wrap=' + function
endforeach
test('mlx5_isolation', executable('test_isolation', 'test_isolation.c', 'card.c', own_host,
	dependencies: [weft_internal, cmocka], export_dynamic: true, link_args: card_wraps),
	suite: 'unit', timeout: 180)
