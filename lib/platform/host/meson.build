configure_file(output: 'config.h', configuration: {'HOST_DRIVER_DIRECTORY':
	cc.get_define('RTE_EAL_PMD_PATH', prefix: '#include <rte_config.h>', dependencies: dpdk),
	'HOST_UNPACKS_FIRMWARE': cc.has_header_symbol('rte_config.h', 'RTE_HAS_LIBARCHIVE',
		dependencies: dpdk).to_int()})

host_sources = files('files.c', 'finding.c', 'firmware.c', 'hugepages.c', 'iommu.c', 'nic.c', 'packages.c',
	'process.c', 'rdma.c', 'survey.c', 'vmbus.c')
libweft_sources += host_sources

# weft-ctl has a copy of its own, so that libweft need not export these.
weft_host = declare_dependency(include_directories: internal_includes,
	link_with: static_library('weft-host', host_sources, include_directories: internal_includes))
