"""Transfers with the shipped recipes, while the network changes under them."""

import json
import subprocess
import time

import pytest

from harness import CONFIG, KIB, MIB, digest, random_bytes, wait_until
from network import PREFIX_LENGTH, addresses

DATA = random_bytes(512 * KIB)
PORT = 7400


def peer(address):
    return f"[{address}]:{PORT}" if ":" in address else f"{address}:{PORT}"


def link_of(host):
    """The recipes' variables for its link."""
    if not host.dpdk:
        return {}
    return {"driver": "ethdev", "device": "net_af_packet0,iface=eth0",
            "address": f"{host.address[4]}/24", "gateway": host.lan.address[4]}


class Transfer:
    """send.json to recv.json, across the router."""

    def __init__(self, weft, network, dpdk=False):
        self.weft = weft
        self.router = network.router
        self.near, self.far = network.host(0, dpdk=dpdk), network.host(1, dpdk=dpdk)
        self.sent = b""

    def start_sender(self, to, prefix=None, **settings):
        self.sender = self.weft.start(CONFIG / "send.json", prefix=prefix or self.near.prefix,
                                      settings={"to": to, **link_of(self.near), **settings},
                                      stdin=subprocess.PIPE, pipesize=MIB)
        return self.sender

    def start(self, to=None, prefix=None, sender=None, **settings):
        """Returns once data has arrived. `settings` are for both ends, and `sender` has more."""
        self.receiver = self.weft.start(CONFIG / "recv.json", prefix=self.far.prefix,
                                        settings={"address": "::", "out": "out",
                                                  **link_of(self.far), **settings})
        self.receiver.wait_until_running()
        self.start_sender(to or peer(self.far.address[4]), prefix, **settings, **(sender or {}))
        self.deliver()

    def send(self, data=DATA):
        self.sender.feed(data)
        self.sent += data

    def await_arrival(self):
        path = self.weft.directory / "out.partial"
        wait_until(lambda: self.sender.popen.poll() is not None or
                   path.exists() and path.stat().st_size == len(self.sent), "the data has arrived")
        assert self.sender.popen.poll() is None, self.sender.log

    def deliver(self, data=DATA):
        self.send(data)
        self.await_arrival()

    def finish(self):
        self.send()
        self.sender.popen.stdin.close()
        self.sender.expect(0)
        self.receiver.expect(0)
        assert digest((self.weft.directory / "out").read_bytes()) == digest(self.sent)


@pytest.fixture
def transfer(request, weft, network):
    return Transfer(weft, network, dpdk=getattr(request, "param", None) == "DPDK")


on_both_links = pytest.mark.parametrize("transfer", ["socket", "DPDK"], indirect=True)


def translate(router, sender, public_address, public_port):
    """A NAT without state, so that its mapping changes at once. It needs a known source port.

    It clears the checksum, because nft's rewriting of a port spoils the 0 that a DPDK link sends.
    """
    inside, port = sender
    router.run("nft", "-f", "-", input=f"""
        flush ruleset
        table ip nat {{
            chain in {{
                type filter hook prerouting priority -300;
                ip daddr {public_address} udp dport {public_port} \
                    ip daddr set {inside} udp dport set {port} udp checksum set 0 accept
                iifname "lan1" meta l4proto udp drop
            }}
            chain out {{
                type filter hook postrouting priority 0;
                ip saddr {inside} udp sport {port} \
                    ip saddr set {public_address} udp sport set {public_port} \
                    udp checksum set 0 accept
                oifname "lan1" meta l4proto udp drop
            }}
        }}""")


def source_port(transfer):
    """As the router sees it, since the kernel knows nothing of a DPDK link's ports."""
    transfer.router.run("nft", "-f", "-", input=f"""
        table inet watch {{
            set ports {{ type inet_service; flags dynamic; }}
            chain forward {{
                type filter hook forward priority 0;
                udp dport {PORT} add @ports {{ udp sport }}
            }}
        }}""")
    transfer.deliver(b"x")
    listing = json.loads(transfer.router.run("nft", "-j", "list", "set", "inet", "watch", "ports"))
    return listing["nftables"][-1]["set"]["elem"][0]


@on_both_links
@pytest.mark.parametrize("key_file", ["none", "key"])
def test_a_transfer_outlives_changes_of_a_nats_mapping(build_dir, transfer, tmp_path, key_file):
    subprocess.run([build_dir / "app/ctl/weft-ctl", "keygen", tmp_path / "key"], check=True,
                   capture_output=True)
    transfer.start(key_file=key_file)
    sender = transfer.near.address[4], source_port(transfer)
    for public in ("198.18.9.1", 1111), ("198.18.9.1", 2222), ("198.18.9.2", 2222):
        transfer.send()
        translate(transfer.router, sender, *public)
        transfer.deliver()
    transfer.finish()


def renumber(host, version, lan):
    old, new = host.address[version], addresses(lan, 99)[version]
    length = PREFIX_LENGTH[version]
    host.ip(f"address delete {old}/{length} dev eth0", f"address add {new}/{length} dev eth0",
            f"route replace default via {host.lan.address[version]}")


def earn_connected_socket(transfer, host):
    """Many lone datagrams give a link a connected socket, which keeps its source address."""
    def has_one():
        for _ in range(100):
            transfer.send(b"x")
            time.sleep(0.0005)
        return host.run("ss", "-Hun")

    wait_until(has_one, "there is a connected socket")
    transfer.await_arrival()


@pytest.mark.parametrize("version", [4, 6])
def test_a_transfer_outlives_a_change_of_the_senders_address(transfer, version):
    transfer.start(peer(transfer.far.address[version]))
    earn_connected_socket(transfer, transfer.near)
    renumber(transfer.near, version, 0)
    transfer.deliver(b"y")
    transfer.finish()


def test_a_transfer_outlives_a_change_of_the_receivers_only_address(transfer):
    """The sender learns the new one from a keepalive, which comes after a fifth of the timeout."""
    transfer.start(peer(transfer.far.address[6]), timeout="5s")
    earn_connected_socket(transfer, transfer.far)
    renumber(transfer.far, 6, 1)
    transfer.finish()


@pytest.mark.parametrize("fault", ["black hole", "address removed"])
def test_a_transfer_moves_to_the_receivers_second_address(transfer, fault):
    first, second = transfer.far.address[4], transfer.far.address[6]
    transfer.start(f"{peer(first)},{peer(second)}")
    transfer.send()
    if fault == "black hole":
        transfer.router.add_rules("forward", hole=("meta nfproto ipv4", "drop"))
    else:
        transfer.far.ip(f"address delete {first}/24 dev eth0")
    start = time.monotonic()
    transfer.deliver()
    # It takes under a second. The rest is for a loaded machine, and still far from the timeout.
    assert time.monotonic() - start < 10
    transfer.finish()


@pytest.mark.parametrize("transfer", ["DPDK"], indirect=True)
def test_a_transfer_moves_to_a_second_address_that_a_router_translates(transfer):
    """A DPDK link has one address of its own."""
    first, second = transfer.far.address[4], "198.18.9.1"
    transfer.start(f"{peer(first)},{peer(second)}")
    transfer.send()
    transfer.router.run("nft", "-f", "-", input=f"""
        table ip second {{
            chain in {{
                type filter hook prerouting priority -300;
                ip daddr {first} drop
                ip daddr {second} ip daddr set {first}
                ip saddr {first} ip saddr set {second}
            }}
        }}""")
    transfer.finish()


def test_a_name_with_a_dead_first_address_is_reached_at_the_next(transfer, tmp_path):
    dead = addresses(1, 99)[4]
    transfer.router.add_rules("forward", hole=(f"ip daddr {dead}", "drop"))
    names = {"receiver": [dead, transfer.far.address[6]]}
    transfer.start(f"receiver:{PORT}", transfer.near.prefix_with_names(tmp_path, names))
    transfer.finish()
    assert transfer.router.packets("hole") > 0


@on_both_links
def test_a_sender_leaves_a_source_port_that_leads_into_a_black_hole(transfer):
    transfer.start()
    transfer.router.add_rules("forward", hole=(f"udp sport {source_port(transfer)}", "drop"))
    transfer.finish()
    assert transfer.router.packets("hole") > 0


def test_an_outage_may_last_longer_than_a_connect(transfer):
    transfer.start(sender={"connect_timeout": "1s"})
    transfer.router.add_rules("forward", outage=("", "drop"))
    transfer.send()
    time.sleep(1.5)
    transfer.router.remove_rules()
    transfer.finish()


def test_a_killed_receiver_is_reported_after_the_connect_timeout(transfer):
    transfer.start(timeout="1h", sender={"connect_timeout": "1s"})
    transfer.receiver.popen.kill()
    transfer.sender.expect(1, "its port is closed")


def test_an_absent_receiver_is_reported_after_the_connect_timeout(transfer):
    to = f"{peer(transfer.far.address[4])},{peer(transfer.far.address[6])}"
    start = time.monotonic()
    transfer.start_sender(to, timeout="1h", connect_timeout="600ms").expect(1, f"{to}: refused")
    assert time.monotonic() - start > 0.6


@pytest.mark.parametrize("obstacle, words", [
    ("firewall", "Operation not permitted"),
    ("route replace prohibit default", "Permission denied"),
    ("route delete default", "Network is unreachable"),
], ids=["firewall", "prohibited", "no route"])
def test_a_connect_that_this_host_refuses_fails_with_the_cause(transfer, obstacle, words):
    if obstacle == "firewall":
        transfer.near.add_rules("output", firewall=(f"udp dport {PORT}", "drop"))
    else:
        transfer.near.ip(obstacle)
    transfer.start_sender(peer(transfer.far.address[4]), connect_timeout="200ms").expect(1, words)


def test_a_firewall_that_closes_in_mid_transfer_is_named(transfer):
    transfer.start(timeout="1500ms")
    transfer.near.add_rules("output", firewall=(f"udp dport {PORT}", "drop"))
    transfer.send()
    transfer.sender.expect(1, "Operation not permitted")


def test_a_firewall_that_refuses_some_datagrams_only_slows_a_transfer(transfer):
    transfer.near.add_rules("output", some=(f"udp dport {PORT} numgen inc mod 5 == 0", "drop"))
    transfer.start()
    transfer.finish()
    assert transfer.near.packets("some") > 0
