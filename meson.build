project('weft', 'c',
	version: '0.1.0',
	meson_version: '>= 1.0',
	default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
	cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
		'-Wformat=2', '-Wvla', '-Wno-missing-field-initializers',
		'-fno-semantic-interposition'),
	language: 'c')

if get_option('fuzzers')
	# The stack's depth varies with its random address, and would keep a seed from repeating.
	add_project_arguments('-fsanitize=fuzzer-no-link,address,undefined',
		'-fno-sanitize-coverage=stack-depth', '-fno-sanitize-recover=all',
		'-fno-omit-frame-pointer', language: 'c')
	add_project_link_arguments('-fsanitize=address,undefined', language: 'c')
endif

dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
ibverbs = dependency('libibverbs')
isal = dependency('libisal')
ipsec_mb = cc.find_library('IPSec_MB', has_headers: 'intel-ipsec-mb.h', required: get_option('ipsec_mb'))
if ipsec_mb.found()
	add_project_arguments('-DWEFT_HAS_IPSEC_MB', language: 'c')
endif
jansson = dependency('jansson')
libcrypto = dependency('libcrypto', version: '>= 3.0')
libfabric = dependency('libfabric', version: '>= 1.17', required: get_option('fabric'))
mnl = dependency('libmnl')
numa = dependency('numa')
pcap = dependency('libpcap')
threads = dependency('threads')
libm = cc.find_library('m')

public_includes = include_directories('lib/weft/include')
internal_includes = [public_includes, include_directories('lib', '.')]

# Outside /usr the loader may not look for the libraries, or not before ldconfig has run.
needs_rpath = get_option('prefix') != '/usr'
install_rpath = ''
if needs_rpath
	install_rpath = (get_option('bindir') == 'bin' ? '$ORIGIN/..' : get_option('prefix')) / get_option('libdir')
endif
data_dir = get_option('datadir') / 'weft'
doc_dir = get_option('datadir') / 'doc/weft'

# Each folder adds its files; lib/weft links them.
libweft_sources = []
subdir('drivers')
subdir('lib')
subdir('app')
subdir('config')
subdir('packaging')

if dependency('cmocka', required: get_option('tests')).found() or get_option('fuzzers')
	subdir('test')
endif
