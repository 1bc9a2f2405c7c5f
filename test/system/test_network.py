"""weft on sockets, af_packet and af_xdp, between hosts in network namespaces."""

import contextlib
import itertools
import random
import socket
import struct
import subprocess
import time

import pytest

from harness import KIB, MIB, digest, plan, random_bytes, stage, wait_for_size, wait_until
from network import PREFIX_LENGTH, dissect

DATA = random_bytes(512 * KIB)
PORT = 7400
TIMEOUT = "30s"
KINDS = ["socket", "af_packet", "af_xdp"]
# Between them, the socket and the ethdev driver each send and receive.
MIXED = [("socket", "af_packet"), ("af_packet", "socket")]
ECT_0 = 2


class End:
    """A host, and the link by which weft uses it."""

    def __init__(self, weft, host, kind, version, keys):
        self.weft = weft
        self.host = host
        self.address = host.address[version]
        self.to = f"{self.address}:{PORT}" if version == 4 else f"[{self.address}]:{PORT}"
        self.link = {"driver": "socket", "address": self.address, "mtu": host.mtu}
        if kind != "socket":
            self.link.update(driver="ethdev", device=f"net_{kind}0,iface=eth0",
                             address=f"{self.address}/{PREFIX_LENGTH[version]}",
                             gateway=host.lan.address[version])
        self.link.update(keys)

    def start(self, *stages, prefix=None, **keys):
        self.process = self.weft.start(plan(list(stages), links={"net": self.link}),
                                       prefix=prefix or self.host.prefix, **keys)
        return self.process

    def is_listening(self):
        assert self.process.popen.poll() is None, self.process.log
        if self.host.dpdk:
            # The router is on no VLAN. There a sender waits for the answer to its ARP request.
            return "vlan" in self.link or self.host.router.is_answered_by(self.address)
        return self.host.has_udp_port(PORT)

    def receive(self, port=PORT):
        self.start(stage("recv", port=port, peers=1, timeout=TIMEOUT), stage("write", path="out"))
        wait_until(self.is_listening, "the receiver listens")

    def send(self, to, path="-", prefix=None, timeout=TIMEOUT, **keys):
        return self.start(stage("read", path=path), stage("send", to=to, timeout=timeout, **keys),
                          prefix=prefix, stdin=subprocess.PIPE, pipesize=MIB)

    def link_counter(self, name):
        return self.process.report["links"]["net"][name]

    def worker_counter(self, name):
        return self.process.report["workers"][0][name]


@pytest.fixture
def end(network, weft):
    def end(kind, lan=0, version=4, mtu=1500, veth_offloads=False, **keys):
        host = network.host(lan, mtu, dpdk=kind != "socket", offloads=veth_offloads)
        return End(weft, host, kind, version, keys)

    return end


def expect_delivery(sender, receiver, data):
    sender.process.expect(0)
    receiver.process.expect(0)
    assert digest((receiver.weft.directory / "out").read_bytes()) == digest(data)


def transfer(sender, receiver, data=DATA, to=None, **keys):
    (sender.weft.directory / "in").write_bytes(data)
    receiver.receive()
    sender.send(to or receiver.to, "in", **keys)
    expect_delivery(sender, receiver, data)


@contextlib.contextmanager
def halfway(sender, receiver):
    """Runs its body once DATA has arrived. Calling what it yields sends DATA again."""
    receiver.receive()
    sender.send(receiver.to).feed(DATA)
    wait_for_size(receiver.weft.directory / "out.partial", len(DATA))
    yield lambda: sender.process.feed(DATA)
    sender.process.popen.stdin.close()
    expect_delivery(sender, receiver, DATA * 2)


@pytest.mark.parametrize("near, far", itertools.product(KINDS, KINDS))
def test_a_file_crosses_a_lan_between_any_two_kinds_of_end(end, near, far):
    transfer(end(near), end(far))


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("near, far", [*MIXED, ("af_xdp", "af_packet")])
def test_a_file_crosses_a_router(network, end, near, far, version):
    network.router.add_rules("forward", routed=('iifname "lan0" oifname "lan1"', ""))
    transfer(end(near, 0, version), end(far, 1, version))
    assert network.router.packets("routed") > len(DATA) / 1500


@pytest.mark.parametrize("near, far", [("socket", "af_xdp"), ("af_packet", "af_packet")])
def test_a_file_crosses_a_lan_over_ipv6(end, near, far):
    transfer(end(near, version=6), end(far, version=6))


@pytest.mark.parametrize("far, version", [("af_packet", 4), ("af_xdp", 6)])
def test_a_file_crosses_a_vlan_in_tagged_frames(end, tmp_path, far, version):
    sender, receiver = (end(kind, version=version, vlan=42) for kind in ("af_packet", far))
    if far == "af_xdp":
        # The bridge would hand the tag over beside the frame, where XDP does not look.
        receiver.host.router.run("ethtool", "-K", receiver.host.port, "txvlan", "off")
    with receiver.host.capture(tmp_path / "cable"):
        transfer(sender, receiver)
    packets = dissect(tmp_path / "cable", f"udp.port == {PORT}", "vlan.id")
    assert {packet["vlan.id"] for packet in packets} == {"42"}


@pytest.mark.parametrize("near, far", MIXED)
def test_jumbo_frames_are_filled(network, end, near, far):
    network.router.add_rules("forward", full=("ip length 8900-9000", ""))
    data = DATA * 8
    transfer(end(near, 0, mtu=9000), end(far, 1, mtu=9000), data)
    assert network.router.packets("full") > len(data) / 9000 / 2


@pytest.mark.parametrize("near, version, icmp", [
    ("socket", 4, False), ("af_packet", 4, False), ("af_packet", 6, False),
    ("socket", 6, True), ("af_packet", 4, True),
])
def test_a_hop_that_shrinks_in_mid_transfer_is_passed(network, end, near, version, icmp):
    sender, receiver = end(near, 0, version), end("socket", 1, version)
    too_big = "icmp type destination-unreachable" if version == 4 else "icmpv6 type packet-too-big"
    network.router.add_rules("output", too_big=(too_big, "" if icmp else "drop"))
    with halfway(sender, receiver) as send_more:
        network.router.ip("link set lan1 mtu 1280")
        send_more()
    assert network.router.packets("too_big") > 0
    assert sender.worker_counter("packet_size_drops") > 0
    assert (sender.worker_counter("icmp_reports") > 0) == icmp


@pytest.mark.parametrize("near, far", MIXED)
def test_five_percent_loss_at_a_router_is_repaired(network, end, near, far):
    network.router.add_rules("forward", offered=("", ""),
                             lost=("numgen random mod 100 < 5", "drop"))
    sender = end(near, 0)
    transfer(sender, end(far, 1), DATA * 16)
    # Over 5,600 packets or more, these bounds are six standard deviations away.
    assert 0.03 < network.router.packets("lost") / network.router.packets("offered") < 0.07
    assert sender.worker_counter("retransmissions") > 100


@pytest.mark.parametrize("veth_offloads, offloads", [(True, True), (True, False), (False, True)])
def test_sockets_send_batches_whole_only_with_every_offload_on(network, end, veth_offloads,
                                                               offloads):
    network.router.add_rules("forward", batches=("meta length > 1500", ""))
    transfer(*(end("socket", lan, veth_offloads=veth_offloads, offloads=offloads)
               for lan in (0, 1)))
    assert (network.router.packets("batches") > 0) == (veth_offloads and offloads)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_ping_from_another_subnet_is_answered(network, end, kind, version):
    target = end(kind, 0, version)
    pinger = network.host(lan=1)
    target.receive()
    for size in (0, 57, 1452):
        output = pinger.run("ping", "-c", "3", "-i", "0.01", "-w", "60", "-s", size, "-p", "c0ffee",
                            target.address)
        assert output.count(f"{size + 8} bytes from {target.address}") >= 3
        assert not any(flaw in output for flaw in ("wrong data", "BAD CHECKSUM", "DUP")), output


@pytest.mark.parametrize("near, far, version, keys, priority, dscp", [
    ("af_packet", "socket", 4, {}, "high", 46),
    ("socket", "af_packet", 4, {"dscp": {"low": 10}}, "low", 10),
    ("af_xdp", "socket", 6, {"dscp": {"high": 34}}, "high", 34),
    ("socket", "af_xdp", 6, {}, "high", 46),
])
def test_tshark_finds_good_checksums_and_the_dscp_and_ecn_bits(end, tmp_path, near, far, version,
                                                               keys, priority, dscp):
    sender, receiver = end(near, version=version, **keys), end(far, version=version)
    with receiver.host.capture(tmp_path / "cable"):
        transfer(sender, receiver, priority=priority)
    field = "ip.dsfield" if version == 4 else "ipv6.tclass"
    checksums = [f"{protocol}.checksum.status" for protocol in ("ip", "udp", "icmp", "icmpv6")]
    packets = dissect(tmp_path / "cable", "ip or ipv6", "udp.length", field, *checksums)
    # 1 is good, and 3 is absent, which UDP over IPv4 allows.
    statuses = {code for each in packets for name in checksums for code in each[name].split(",")}
    assert {"1"} <= statuses <= ({"", "1", "3"} if version == 4 else {"", "1"})
    marks = [int(each[field], 16) for each in packets if int(each["udp.length"] or 0) > 1000]
    assert marks.count(dscp << 2 | ECT_0) >= len(DATA) // 1500


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("near, far", MIXED)
def test_a_closed_port_is_reported_as_refused(end, near, far, version):
    sender, receiver = end(near, version=version), end(far, version=version)
    if receiver.host.dpdk:
        receiver.receive(PORT + 1)
    # It tries until the timeout, since a receiver may yet start.
    sender.send(receiver.to, timeout="1s").feed(b"anyone there?")
    sender.process.expect(1, "refused")


def unrelated_frames(source, target):
    """Other protocols, other hosts' packets, and frames that only begin like IP or ARP."""
    noise = random.Random(1)
    for destination in (target.mac, b"\xff" * 6, b"\x01\x00\x5e\x00\x00\xfb", b"\x02" * 6):
        for start in (b"\x08\x00\x45", b"\x08\x06\x00\x01", b"\x86\xdd\x60", b"\x88\xcc",
                      b"\x81\x00\x00\x07\x08\x00", struct.pack("!H", 38)):
            for length in (20, 46, 300, 1400):
                yield destination + source.mac + start + noise.randbytes(length)


@pytest.mark.parametrize("kind, version", [("af_packet", 4), ("af_xdp", 6), ("socket", 4)])
def test_unrelated_traffic_is_counted_and_does_no_harm(network, end, kind, version):
    sender, receiver = end("socket", version=version), end(kind, version=version)
    neighbour = network.host()
    family = socket.AF_INET if version == 4 else socket.AF_INET6
    with halfway(sender, receiver) as send_more, \
            neighbour.socket(family, socket.SOCK_DGRAM) as udp, \
            neighbour.socket(family, socket.SOCK_STREAM) as tcp:
        tcp.setblocking(False)
        tcp.connect_ex((receiver.address, PORT))
        # The longest goes in fragments.
        for port, length in itertools.product((PORT, 5353), (0, 1, 100, 1400, 4000)):
            udp.sendto(DATA[:length], (receiver.address, port))
        wait_until(lambda: neighbour.is_answered_by(receiver.address), "the datagrams are there")
        # Put on the cable itself, since a bridge would discard many of them.
        network.router.send_frames(receiver.host.port, unrelated_frames(neighbour, receiver.host))
        send_more()
    assert receiver.worker_counter("drop_corrupt") > 0
    if receiver.host.dpdk:
        for reason in ("other_host", "other_protocol", "closed_port"):
            assert receiver.link_counter(f"drop_{reason}") > 0, reason


@pytest.mark.parametrize("side", ["host", "switch"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_senders_link_may_go_down_and_up_in_mid_transfer(network, end, tmp_path, kind, side):
    sender, receiver = end(kind), end("af_packet")
    namespace, interface = {"host": (sender.host, "eth0"),
                            "switch": (network.router, sender.host.port)}[side]
    with halfway(sender, receiver) as send_more:
        namespace.ip(f"link set {interface} down")
        send_more()
        time.sleep(0.3)  # the outage
        assert (tmp_path / "out.partial").stat().st_size == len(DATA)
        namespace.ip(f"link set {interface} up")
        sender.host.bring_up()


@pytest.mark.parametrize("kind, version", [("socket", 4), ("af_packet", 4), ("af_packet", 6)])
def test_to_takes_a_host_name(end, tmp_path, kind, version):
    sender, receiver = end(kind, version=version), end("socket", version=version)
    prefix = sender.host.prefix_with_names(tmp_path, {"far.test": receiver.address})
    transfer(sender, receiver, to=f"far.test:{PORT}", prefix=prefix)
