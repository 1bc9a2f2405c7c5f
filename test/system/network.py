"""Test networks: hosts in network namespaces, on LANs that one router joins. None has a way out.

    network = Network()
    a, b = network.host(lan=0), network.host(lan=1, dpdk=True)
    subprocess.run([*a.prefix, "ping", "-c1", a.lan.address[4]])
    network.close()

Each LAN is a bridge in the router's namespace, and each host's eth0 is a veth to one of them.
Namespaces, and the processes started in them, go away even if the test run is killed.
"""

import concurrent.futures
import contextlib
import ctypes
import json
import os
import shutil
import socket
import subprocess
import uuid

import pytest

from harness import DEADLINE_SECONDS, wait_until

TOOLS = ["bridge", "dumpcap", "ethtool", "ip", "nft", "ping", "setpriv", "ss", "sysctl", "tshark"]
PREFIX_LENGTH = {4: 24, 6: 64}
CLONE_NEWNET = 0x40000000
EXPERIMENTAL_ETHERTYPE = b"\x88\xb5"


def run(*command, **keys):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                            timeout=DEADLINE_SECONDS, **keys)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


def addresses(lan, number):
    """By IP version, from the blocks that are set aside for benchmarks."""
    return {4: f"198.18.{lan}.{number}", 6: f"2001:2:0:{lan + 1}::{number}"}


def write_hosts(directory, names):
    """For Host.prefix_with_names(), even once it runs. A name has an address or a list of them."""
    (directory / "hosts").write_text("".join(
        f"{address} {name}\n" for name, at in names.items()
        for address in ([at] if isinstance(at, str) else at)))


class Namespace:
    def __init__(self):
        self.name = f"weft-{uuid.uuid4().hex[:12]}"
        # Goes before a command that is to run here.
        self.prefix = ["setpriv", "--pdeathsig", "KILL", "ip", "netns", "exec", self.name]
        # It waits for the end of its input, which comes however this process ends.
        self._janitor = subprocess.Popen(
            ["sh", "-c", 'ip netns add "$0" && echo && { read -r _; ip netns delete "$0"; }',
             self.name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            text=True, start_new_session=True)
        if not self._janitor.stdout.readline():
            pytest.skip(f"cannot make a network namespace: {self.close().strip()}")

    def close(self):
        return self._janitor.communicate(timeout=DEADLINE_SECONDS)[1]

    def run(self, *command, **keys):
        return run(*self.prefix, *command, **keys)

    def ip(self, *commands):
        run("ip", "-netns", self.name, "-batch", "-", input="\n".join(commands) + "\n")

    def sysctl(self, *settings):
        self.run("sysctl", "-qw", *settings)

    def turn_offloads_off(self, interface):
        """What leaves by it is then cut into packets, and has its checksums filled in."""
        self.run("ethtool", "-K", interface, "tx", "off", "rx", "off", "tso", "off", "gso", "off",
                 "tx-udp-segmentation", "off")

    def socket(self, *arguments):
        """A socket of this namespace, made on a thread that ends, so that nothing else enters."""
        def make():
            with open(f"/run/netns/{self.name}") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) < 0:
                    raise OSError(os.strerror(ctypes.get_errno()))
            return socket.socket(*arguments)

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()

    def send_frames(self, interface, frames):
        with self.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            raw.bind((interface, 0))
            for frame in frames:
                raw.send(frame)

    def is_answered_by(self, address):
        ping = [*self.prefix, "ping", "-c", "1", "-W", "0.1", address]
        return subprocess.run(ping, capture_output=True, timeout=DEADLINE_SECONDS).returncode == 0

    def has_udp_port(self, port):
        return bool(self.run("ss", "-Huan", f"sport = {port}"))

    def add_rules(self, hook, **rules):
        """nftables rules, in order, each as (match, action). packets() gives a rule's count."""
        lines = ["add table inet test",
                 f"add chain inet test {hook} {{ type filter hook {hook} priority 0; }}"]
        for name, (match, action) in rules.items():
            lines += [f"add counter inet test {name}",
                      f"add rule inet test {hook} {match} counter name {name} {action}"]
        self.run("nft", "-f", "-", input="\n".join(lines) + "\n")

    def remove_rules(self):
        self.run("nft", "flush", "ruleset")

    def packets(self, rule):
        listing = json.loads(self.run("nft", "-j", "list", "counter", "inet", "test", rule))
        return listing["nftables"][-1]["counter"]["packets"]


class Lan:
    """A bridge. `address` is the router's on it."""

    def __init__(self, router, index, mtu):
        self.bridge = f"lan{index}"
        self.address = addresses(index, 254)
        router.ip(f"link add {self.bridge} mtu {mtu} type bridge mcast_snooping 0",
                  f"link set {self.bridge} address 02:00:00:00:{index:02x}:fe up",
                  *(f"address add {address}/{PREFIX_LENGTH[version]} dev {self.bridge}"
                    for version, address in self.address.items()))
        # The router finds a host soon after it starts, and does not give up on a slow one.
        router.sysctl(*(f"net.ipv{version}.neigh.{self.bridge}.{setting}" for version in (4, 6)
                        for setting in ("retrans_time_ms=50", "mcast_solicit=2000")))


class Host(Namespace):
    """`port` is the other end of its eth0, in the router's namespace."""

    def plug_in(self, router, lan, index, number, mtu, dpdk, offloads):
        self.router = router
        self.lan = lan
        self.mtu = mtu
        self.dpdk = dpdk
        self.port = f"port{number}"
        self.address = addresses(index, number)
        self.mac = bytes([2, 0, 0, 0, index, number])
        self.link_local = f"fe80::ff:fe00:{index << 8 | number:x}"  # the kernel's, from the MAC
        self.sysctl("net.ipv6.conf.default.accept_dad=0",
                    f"net.ipv6.conf.default.disable_ipv6={int(dpdk)}")
        router.ip(f"link add {self.port} mtu {mtu} type veth peer name eth0 netns {self.name} "
                  f"mtu {mtu} address {self.mac.hex(':')}",
                  f"link set {self.port} master {lan.bridge} up")
        if not offloads:
            self.turn_offloads_off("eth0")
            router.turn_offloads_off(self.port)
        self.bring_up()

    def bring_up(self):
        """With the addresses and routes that taking eth0 down removes. DPDK's host has none."""
        commands = ["link set lo up", "link set eth0 up"]
        for version, address in {} if self.dpdk else self.address.items():
            commands += [f"address replace {address}/{PREFIX_LENGTH[version]} dev eth0",
                         f"route replace default via {self.lan.address[version]}"]
        self.ip(*commands)
        # The kernel learns of a carrier in its own time, and drops frames until then.
        wait_until(lambda: "state UP" in self.run("ip", "link", "show", "eth0") and
                   "state UP" in self.router.run("ip", "link", "show", self.port), "eth0 is up")

    def add_cable(self, mtu=1500):
        """A silent eth1 for DPDK. Its other end, `wire`, is in this namespace too."""
        self.sysctl("net.ipv6.conf.default.disable_ipv6=1")
        self.ip(f"link add eth1 mtu {mtu} type veth peer name wire mtu {mtu}",
                "link set eth1 up", "link set wire up")
        wait_until(lambda: all("state UP" in self.run("ip", "link", "show", name)
                               for name in ("eth1", "wire")), "eth1 is up")

    def prefix_with_names(self, directory, names, name_server=None):
        """Like `prefix`, with a hosts file that holds `names`, and DNS only from `name_server`."""
        write_hosts(directory, names)
        (directory / "nsswitch.conf").write_text(f"hosts: files{' dns' if name_server else ''}\n")
        (directory / "resolv.conf").write_text(
            f"nameserver {name_server or '127.0.0.1'}\noptions timeout:30 attempts:5\n")
        # `ip netns exec` gives each command mounts of its own.
        script = ('for file in hosts nsswitch.conf resolv.conf; do '
                  'mount --bind "$0/$file" "/etc/$file" || exit; done; exec "$@"')
        return [*self.prefix, "env", "RESOLV_MULTI=on", "sh", "-c", script, directory]

    @contextlib.contextmanager
    def capture(self, path):
        """Records its cable, in both directions, in a file for dissect()."""
        def record_marker():
            marker = uuid.uuid4().bytes * 3

            def is_recorded():
                assert dumpcap.poll() is None, dumpcap.stderr.read()
                self.router.send_frames(self.port, [bytes(12) + EXPERIMENTAL_ETHERTYPE + marker])
                return marker in path.read_bytes()

            wait_until(is_recorded, "the capture has caught up")

        command = [*self.router.prefix, "dumpcap", "-q", "-B", "32", "-i", self.port, "-w", "-"]
        with path.open("wb") as file, subprocess.Popen(
                command, stdout=file, stderr=subprocess.PIPE) as dumpcap:
            try:
                record_marker()
                yield
                record_marker()
            finally:
                dumpcap.terminate()
                dumpcap.wait()


def dissect(path, display_filter, *fields):
    """What tshark makes of the packets that match: for each, its fields by name."""
    output = run("tshark", "-n", "-r", path, "-o", "ip.check_checksum:TRUE",
                 "-o", "udp.check_checksum:TRUE", "-Y", display_filter, "-T", "fields",
                 *(f"-e{field}" for field in fields))
    return [dict(zip(fields, line.split("\t"))) for line in output.splitlines()]


class Network:
    """Skips the test where namespaces cannot be made. Call close() afterwards."""

    def __init__(self):
        if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
            pytest.skip(f"a test network needs {', '.join(missing)}")
        self.router = Namespace()
        self.lans = {}
        self.hosts = []
        self.router.sysctl("net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1",
                           "net.ipv6.conf.default.accept_dad=0")

    def host(self, lan=0, mtu=1500, dpdk=False, offloads=False):
        """A `dpdk` host leaves eth0 to DPDK, which can use no offloads anywhere on its path."""
        if lan not in self.lans:
            self.lans[lan] = Lan(self.router, lan, mtu)
        self.hosts.append(Host())
        self.hosts[-1].plug_in(self.router, self.lans[lan], lan, len(self.hosts), mtu, dpdk,
                               offloads)
        return self.hosts[-1]

    def close(self):
        complaints = [namespace.close() for namespace in (*self.hosts, self.router)]
        assert not any(complaints), complaints
