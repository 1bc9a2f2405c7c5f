libweft_sources += files(
	'drivers.c', 'eal.c', 'endpoint.c', 'key.c', 'link.c', 'message.c', 'peer.c', 'tap.c',
	'wait.c', 'worker.c')

libweft_dependencies = [channel, dpdk, ibverbs, ipsec_mb, isal, jansson, libcrypto, libm, mnl, numa,
	support, threads]

# Tests link this, to reach what the shared library hides.
libweft_internal = static_library('weft-internal', libweft_sources,
	include_directories: internal_includes, dependencies: libweft_dependencies, pic: true)
weft_internal = declare_dependency(link_with: libweft_internal,
	include_directories: internal_includes, dependencies: libweft_dependencies)

# The EAL cannot start twice, so the library must never be unloaded.
libweft = shared_library('weft', link_whole: libweft_internal, version: meson.project_version(),
	dependencies: libweft_dependencies, install: true, link_depends: 'weft.map',
	link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'weft.map'])
weft = declare_dependency(link_with: libweft, include_directories: public_includes)

install_subdir('include', install_dir: get_option('includedir'), strip_directory: true)
