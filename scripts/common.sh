# shellcheck shell=bash
# What the scripts share: installing packages and building. All of it talks on standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

# Debian's modules belong to this one, whatever comes first on PATH.
python=/usr/bin/python3

say() {
	echo "${0##*/}: $*" >&2
}

die() {
	say "$@"
	exit 1
}

has_program() {
	command -v "$1"
}

has_header() {
	cc -E -include "$1" -x c /dev/null
}

has_library() {
	pkg-config --exists "$1"
}

has_dpdk_driver() {
	local libraries
	libraries=$(pkg-config --variable=libdir libdpdk) &&
		compgen -G "$libraries/dpdk/pmds-*/librte_$1.so*"
}

has_libfuzzer() {
	compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*.a"
}

is_static() {
	[[ -x $1 ]] && ! ldd "$1"
}

has_python_module() {
	"$python" -c "import $1"
}

missing=()

# need PACKAGE CHECK...: the Debian 12 package is missing unless the check succeeds.
need() {
	"${@:2}" >/dev/null 2>&1 || [[ " ${missing[*]} " == *" $1 "* ]] || missing+=("$1")
}

need_build_packages() {
	need gcc has_program cc
	need libc6-dev has_header stdio.h
	need meson has_program meson
	need ninja-build has_program ninja
	need pkgconf has_program pkg-config
	need libdpdk-dev has_library libdpdk
	need librte-mempool-ring23 has_dpdk_driver mempool_ring
	need librte-net-memif23 has_dpdk_driver net_memif
	need librte-net-ring23 has_dpdk_driver net_ring
	need libisal-dev has_library libisal
	need libfabric-dev has_library libfabric
	need libibverbs-dev has_library libibverbs
	[[ $(uname -m) != x86_64 ]] || need libipsec-mb-dev has_header intel-ipsec-mb.h
	need libjansson-dev has_library jansson
	need libmnl-dev has_library libmnl
	need libnuma-dev has_library numa
	need libpcap-dev has_library libpcap
	need libssl-dev has_library libcrypto
}

need_packaging_packages() {
	need debhelper has_program dh
	need help2man has_program help2man
}

need_install_test_packages() {
	need g++ has_program c++
	need git has_program git
	need iproute2 has_program ip
	need libfabric-bin has_program fi_info
	need mount has_program mount
	need python3-pytest has_python_module pytest
	need systemd has_program systemd-analyze
}

need_vm_packages() {
	need qemu-system-x86 has_program qemu-system-x86_64
	need busybox-static is_static /bin/busybox
	need kmod test -x /sbin/depmod
	need mount has_program mount
	need librte-net-e1000-23 has_dpdk_driver net_e1000
}

is_debian_12() {
	grep -sqx 'ID=debian' /etc/os-release && grep -sqx 'VERSION_ID="12"' /etc/os-release
}

apt_get() {
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)

	((EUID == 0)) || apt=(sudo "${apt[@]}")
	"${apt[@]}" "$@" </dev/null >&2
}

# One unreachable source must not stop an installation that the others can serve.
update_package_lists() {
	apt_get update || say "could not update every package list"
}

install_missing() {
	((${#missing[@]})) || return 0
	is_debian_12 || die "please install this system's equivalent of Debian 12's ${missing[*]}"
	((EUID == 0)) || has_program sudo >/dev/null ||
		die "please run as root: apt-get install ${missing[*]}"

	say "installing ${missing[*]}"
	update_package_lists
	apt_get install -y --no-install-recommends "${missing[@]}" ||
		die "could not install ${missing[*]}"
	missing=()
}

# configure DIRECTORY MESON_OPTION...: afresh if the options or the checkout's place have changed.
configure() {
	local directory=$root/$1
	local stamp=$directory/configured-with
	local wanted="$root ${*:2}"
	local wipe=()

	if [[ -f $directory/build.ninja ]]; then
		[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
		wipe=(--wipe)
	fi
	meson setup "${wipe[@]}" "${@:2}" "$directory" "$root" >&2 && echo "$wanted" >"$stamp"
}

# compile DIRECTORY [TARGET]...: silent when there is nothing to do.
compile() {
	local ninja=(ninja -C "$root/$1" "${@:2}")

	[[ $("${ninja[@]}" -n 2>&1) == *'no work to do'* ]] && return
	# In a log, a line for each file would bury what failed.
	[[ -t 2 ]] || ninja+=(--quiet)
	"${ninja[@]}" >&2
}
