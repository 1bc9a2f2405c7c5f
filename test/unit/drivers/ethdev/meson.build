mocked = []
foreach call : ['bus_name', 'eth_dev_callback_register', 'eth_dev_configure', 'eth_dev_info_get',
	'eth_dev_reset', 'eth_dev_rx_intr_ctl_q_get_fd', 'eth_dev_rx_intr_disable',
	'eth_dev_rx_intr_enable', 'eth_dev_set_mc_addr_list', 'eth_dev_start', 'eth_dev_stop',
	'eth_link_get_nowait', 'eth_rx_queue_setup', 'flow_create', 'flow_destroy']
	mocked += '-Wl,--wrap=rte_' + call
endforeach

foreach name, suites : { 'habits': ['unit'], 'nic': ['unit'], 'workers': ['unit', 'threads'] }
	test('ethdev_' + name, executable('test_' + name, 'test_' + name + '.c', 'mock_nic.c',
		link_args: mocked, dependencies: [weft_internal, cmocka]), suite: suites, timeout: 300)
endforeach

test('ethdev_qualify', executable('test_qualify', 'test_qualify.c', 'mock_nic.c', link_args: mocked,
	link_with: perf_qualify, dependencies: [weft_internal, perf_dependencies, cmocka]),
	suite: 'unit', timeout: 300, priority: 1)
