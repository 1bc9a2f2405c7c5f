# shellcheck shell=bash
# What the scripts share: installing packages and building. All of it talks on standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

# Debian's modules belong to this one, whatever comes first on PATH.
python=/usr/bin/python3

# An ordinary user's PATH lacks ethtool, nft and others.
PATH+=:/usr/sbin:/sbin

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
		{ compgen -G "$libraries/dpdk*/pmds*/librte_$1.so*" || [[ -e $libraries/librte_$1.so ]]; }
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

# Packages by apt's names, and what each of them is wanted for.
missing=()
lacking=()

# need PACKAGE CHECK...: the package is missing unless the check succeeds.
need() {
	"${@:2}" >/dev/null 2>&1 || [[ " ${missing[*]} " == *" $1 "* ]] || {
		missing+=("$1")
		case $2 in
		has_program) lacking+=("the program $3") ;;
		has_header) lacking+=("the header $3") ;;
		has_library) lacking+=("the library $3, with its headers and pkg-config file") ;;
		has_python_module) lacking+=("the Python module $3") ;;
		has_dpdk_driver) lacking+=("DPDK's driver $3") ;;
		*) lacking+=("$1") ;;
		esac
	}
}

need_dpdk_drivers() {
	local driver

	for driver; do
		need "librte-${driver//_/-}" has_dpdk_driver "$driver"
	done
}

need_build_packages() {
	need gcc has_program cc
	need libc6-dev has_header stdio.h
	need meson has_program meson
	need ninja-build has_program ninja
	need pkgconf has_program pkg-config
	need libdpdk-dev has_library libdpdk
	need_dpdk_drivers mempool_ring net_memif net_ring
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

need_network_test_packages() {
	need iproute2 has_program ip
	need tcpdump has_program tcpdump
	need ethtool has_program ethtool
	need iputils-ping has_program ping
	need nftables has_program nft
	need procps has_program sysctl
	need tshark has_program tshark
	need_dpdk_drivers net_af_packet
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
	need_dpdk_drivers net_e1000
}

# The package would open this machine to logins, which that file prevents.
need_sshd() {
	[[ -x /usr/sbin/sshd ]] && return
	need openssh-server has_program sshd
	has_program apt-get >/dev/null || return 0
	say "sshd will not start as a service until you remove /etc/ssh/sshd_not_to_be_run"
	as_root install -D -m 644 /dev/null /etc/ssh/sshd_not_to_be_run
}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@" </dev/null >&2
}

# One unreachable source must not stop an installation that the others can serve.
update_package_lists() {
	apt_get update || say "could not update every package list"
}

# The name of a DPDK driver's package ends in a version, which libdpdk-dev's dependencies give.
full_name() {
	[[ $1 == librte-* ]] && grep -m 1 -oE "$1-?[0-9]+[a-z0-9]*$" <<<"$(apt-cache depends libdpdk-dev)" ||
		echo "$1"
}

install_missing() {
	local package packages=()

	((${#missing[@]})) || return 0
	has_program apt-get >/dev/null ||
		die "there is no apt here, so please install:$(printf '\n  %s' "${lacking[@]}")"
	if ((EUID == 0)) || has_program sudo >/dev/null; then
		update_package_lists
	fi
	for package in "${missing[@]}"; do
		packages+=("$(full_name "$package")")
	done
	((EUID == 0)) || has_program sudo >/dev/null ||
		die "please run as root: apt-get install ${packages[*]}"

	say "installing ${packages[*]}"
	apt_get install -y --no-install-recommends "${packages[@]}" ||
		die "could not install ${packages[*]}"
	missing=() lacking=()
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
