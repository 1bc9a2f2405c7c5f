# weft-perf links a copy of its own, to measure the bare channel.
channel = declare_dependency(link_with: static_library('channel', 'channel.c',
	include_directories: internal_includes, dependencies: dpdk, gnu_symbol_visibility: 'hidden',
	pic: true))
