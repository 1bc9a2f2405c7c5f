"""The jobs with live traffic, each run from its files in config/: feeds, and mirrors."""

import contextlib
import os
import select
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import CONFIG, DEADLINE_SECONDS, MIB, plan, random_bytes, rings, stage, wait_until
from network import EXPERIMENTAL_ETHERTYPE, PREFIX_LENGTH, dissect

PORT, FEED_PORT, OUT_PORT = 7400, 5000, 5001
FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
LOOPBACK = "127.0.0.1"
AF_PACKET = "net_af_packet0,iface=eth0"
SO_RCVBUFFORCE, IP_RECVTTL, SOL_PACKET, PACKET_AUXDATA, ETH_P_ALL = 33, 12, 263, 8, 3
PCAP_HEADER_BYTES = 24


def at(address, port):
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def link_of(host, version=4):
    """The settings that put the link `net` on the host's eth0, and the feed on that link."""
    if not host.dpdk:
        return {"address": host.address[version], "feed_address": host.address[version]}
    return {"driver": "ethdev", "device": AF_PACKET, "gateway": host.lan.address[version],
            "address": f"{host.address[version]}/{PREFIX_LENGTH[version]}", "feed_link": "net"}


@pytest.fixture
def job(weft):
    def job(host, name, stdout=None, **settings):
        return weft.start(CONFIG / f"{name}.json", prefix=host.prefix, stdout=stdout,
                          settings={"timeout": "30s", **settings})

    return job


@pytest.fixture
def udp():
    with contextlib.ExitStack() as sockets:
        def udp(host, address, port=0):
            made = sockets.enter_context(
                host.socket(FAMILY[6 if ":" in address else 4], socket.SOCK_DGRAM))
            made.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 * MIB)
            made.settimeout(DEADLINE_SECONDS)
            made.bind((address, port))
            return made

        yield udp


def wait_for(process, condition, what):
    def has_come():
        assert process.popen.poll() is None, process.log
        return condition()

    wait_until(has_come, what)


def wait_for_port(process, host, port, version=4):
    wait_for(process, lambda: host.router.is_answered_by(host.address[version]) if host.dpdk
             else host.has_udp_port(port), f"port {port} is open")


def lose_some(network):
    """Of Weft's packets, in both directions. Returns a function that checks how many."""
    # The kernel may show the router's rules what its bridges carry too.
    carried = f"udp dport != {{ {FEED_PORT}, {OUT_PORT} }}"
    network.router.add_rules("forward", offered=(carried, ""),
                             lost=(f"{carried} numgen inc mod 23 == 11", "drop"))

    def check():
        lost, offered = network.router.packets("lost"), network.router.packets("offered")
        assert lost >= 5 and 0.03 < lost / offered < 0.06

    return check


@contextlib.contextmanager
def stalled(process):
    process.popen.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.popen.pid, os.WSTOPPED)
    yield
    process.popen.send_signal(signal.SIGCONT)


def interrupt(process):
    process.wait_until_running()
    process.popen.send_signal(signal.SIGINT)
    return process


def drops(process):
    counters = process.counters(0, 0)
    return {name: count for name, count in counters.items() if name.startswith("drop_") and count}


@pytest.mark.parametrize("dpdk, version", [(False, 4), (True, 4), (True, 6)])
def test_a_feed_crosses_a_lossy_router_with_its_boundaries(network, job, udp, dpdk, version):
    check_loss = lose_some(network)
    producer, near = network.host(0), network.host(0, dpdk=dpdk)
    far, consumer = network.host(1, dpdk=dpdk), network.host(1)
    source = udp(producer, producer.address[version])
    sink = udp(consumer, consumer.address[version], OUT_PORT)
    receiver = job(far, "feed-recv", feed_to=at(consumer.address[version], OUT_PORT),
                   **link_of(far, version))
    wait_for_port(receiver, far, PORT, version)
    link, longest = link_of(near, version), 65507
    if dpdk and version == 4:
        # The kernel reassembles IPv4 for af_packet, and the result must fit a frame of its ring.
        link["device"], longest = f"{AF_PACKET},framesz=61440", 60000
    sender = job(near, "feed-send", to=at(far.address[version], PORT), **link)
    wait_for_port(sender, near, FEED_PORT, version)
    # Otherwise the producer's kernel lets datagrams overtake those that waited for ARP.
    wait_until(lambda: producer.is_answered_by(near.address[version]), "the producer has a way")

    # The first round meets a consumer whose MAC address is not yet known.
    # The longest datagram has 45 fragments.
    for turn, sizes in enumerate([[100] * 50, [0, 1, 1452, 1453, 1472, 1473, 60000, 65507, 0]] * 3):
        datagrams = [random_bytes(size, turn * 100 + i) for i, size in enumerate(sizes)]
        for datagram in datagrams:
            source.sendto(datagram, (near.address[version], FEED_PORT))
        assert all([sink.recv(MIB) == datagram for datagram in datagrams
                    if len(datagram) <= longest])
    status, lost = (1, {"drop_oversize": 3}) if longest < 65507 else (0, {})
    assert drops(interrupt(sender).expect(status)) == lost
    assert receiver.expect(status).counters(0, 1)["messages"] == 3 * 59 - sum(lost.values())
    check_loss()


@pytest.mark.parametrize("dpdk", [False, True])
@pytest.mark.parametrize("to, ttl", [("239.1.2.3", 7), ("198.18.0.255", "")])
def test_datagrams_go_out_to_a_group_or_to_all_with_their_ttl(network, weft, udp, dpdk, to, ttl):
    host, consumer = network.host(dpdk=dpdk), network.host()
    sink = udp(consumer, to, OUT_PORT)
    sink.setsockopt(socket.IPPROTO_IP, IP_RECVTTL, 1)
    if ttl:
        sink.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP,
                        socket.inet_aton(to) + socket.inet_aton(consumer.address[4]))
    link = {"driver": "ethdev", "device": AF_PACKET} if dpdk else {"driver": "socket"}
    weft.run(plan([stage("generate", size=3000, count=20),
                   stage("udp_out", to=at(to, OUT_PORT), ttl=ttl)],
                  links={"net": {**link, "address": f"{host.address[4]}/24"}}), prefix=host.prefix)
    for _ in range(20):
        data, [(_, _, hops)], _, (address, _) = sink.recvmsg(MIB, 64)
        assert (len(data), hops[0], address) == (3000, ttl or 64, host.address[4])


def test_groups_are_joined_kept_and_left_at_a_snooping_bridge(network, job, udp):
    membership_seconds = 1.5
    wanted, unwanted = network.host(), network.host()
    bridge = wanted.lan.bridge
    network.router.ip(f"link set {bridge} type bridge mcast_query_interval 100 "
                      "mcast_startup_query_interval 100 mcast_query_response_interval 10 "
                      f"mcast_membership_interval {membership_seconds * 100:.0f} "
                      "mcast_igmp_version 3 mcast_mld_version 2",
                      f"link set {bridge} type bridge mcast_snooping 1 mcast_querier 1")
    members = []
    for dpdk, version, group, one_source in [
            (False, 4, "232.1.1.1", True), (True, 4, "232.1.1.2", True),
            (True, 4, "239.1.1.3", False), (True, 6, "ff35::8000:4", True),
            (False, 6, "ff15::5", False)]:
        host = network.host(dpdk=dpdk)
        # So nothing reaches the host but what it has joined.
        network.router.run("bridge", "link", "set", "dev", host.port, "mcast_flood", "off",
                           "fastleave", "on")
        feed = {"feed_driver": "ethdev", "feed_device": AF_PACKET} if dpdk else {}
        members.append({
            "group": group, "sink": udp(host, LOOPBACK, OUT_PORT),
            "sources": [udp(each, each.address[version]) for each in (unwanted, wanted)],
            "expected": {b"1"} if one_source else {b"0", b"1"},
            "receiver": job(host, "feed-recv"), "host": host,
            "settings": {**feed, "group": group, "source": wanted.address[version] * one_source,
                         "feed_address": f"{host.address[version]}/{PREFIX_LENGTH[version]}"}})
    for member in members:
        wait_for(member["receiver"], lambda: member["host"].has_udp_port(PORT), "it listens")
        member["sender"] = job(member["host"], "feed-send", **member["settings"])

    def expect_traffic(member, word):
        heard = set()

        def has_heard_all():
            for number, source in enumerate(member["sources"]):
                source.sendto(b"%d %s" % (number, word), (member["group"], FEED_PORT))
            while select.select([member["sink"]], [], [], 0)[0]:
                number, its_word = member["sink"].recv(100).split()
                assert number in member["expected"]
                heard.update([number] if its_word == word else [])
            return heard == member["expected"]

        wait_for(member["sender"], has_heard_all, f"{member['group']} arrives")

    for member in members:
        expect_traffic(member, b"early")
    # By then the reports of joining, which take up to a second, have expired.
    time.sleep(1 + membership_seconds)
    for member in members:
        expect_traffic(member, b"late")

    # From here on only a leave removes an entry.
    def entries():
        return network.router.run("bridge", "-s", "mdb", "show").splitlines()

    def is_kept_long(group):
        return any(group in line and float(line.split()[-1]) > 1000 for line in entries())

    network.router.ip(f"link set {bridge} type bridge mcast_membership_interval 10000000")
    wait_until(lambda: is_kept_long("239.1.1.3"), "another query is answered")
    for member in members:
        interrupt(member["sender"])
    for member in members:
        assert drops(member["sender"].expect(0)) == {}
        member["receiver"].expect(0)
    wait_until(lambda: not is_kept_long("239.1.1.3"), "the group is left")


class StalledFeed:
    """Sends datagrams to a feed with a small buffer, while its receiver is stopped."""

    def __init__(self, network, job, udp, count, **settings):
        self.check_loss = lose_some(network)
        near, far = network.host(0), network.host(1)
        source, self.sink = udp(near, LOOPBACK), udp(far, LOOPBACK, OUT_PORT)
        self.receiver = job(far, "feed-recv", address=far.address[4])
        wait_for_port(self.receiver, far, PORT)
        self.sender = job(near, "feed-send", to=at(far.address[4], PORT), buffer="128KiB",
                          **settings)
        wait_for_port(self.sender, near, FEED_PORT)
        self.sent = [random_bytes(8000, number) for number in range(count)]
        with stalled(self.receiver):
            for number, datagram in enumerate(self.sent):
                source.sendto(datagram, (LOOPBACK, FEED_PORT))
                if number % 12 == 11:
                    wait_for(self.sender, self.socket_is_empty, "the feed has been read")
        interrupt(self.sender)

    def socket_is_empty(self):
        lines = Path(f"/proc/{self.sender.popen.pid}/net/udp").read_text().splitlines()
        return all(line.split()[4].endswith(":00000000") for line in lines
                   if line.split()[1].endswith(f":{FEED_PORT:04X}"))

    def expect_the_first(self, count):
        assert self.receiver.counters(0, 1)["messages"] == count
        assert all([self.sink.recv(MIB) == datagram for datagram in self.sent[:count]])
        self.check_loss()


def test_the_arena_rides_out_a_stalled_receiver(network, job, udp):
    feed = StalledFeed(network, job, udp, 400, arena="4MiB")
    assert drops(feed.sender.expect(0)) == {}
    feed.receiver.expect(0)
    feed.expect_the_first(400)


@pytest.mark.parametrize("allowed, status", [("false", 1), ("true", 0)])
def test_the_newest_are_dropped_and_both_ends_say_so(network, job, udp, allowed, status):
    feed = StalledFeed(network, job, udp, 120, arena="256KiB", allow_drops=allowed)
    dropped = drops(feed.sender.expect(status))["drop_buffer_full"]
    assert 120 - 50 <= dropped <= 120 - 45
    feed.sender.expect(status, f"{dropped} messages were dropped", "found the buffer full")
    feed.receiver.expect(status, f"{dropped} messages were dropped")
    feed.expect_the_first(120 - dropped)


@pytest.mark.parametrize("dpdk, words", [(False, "No route to host"), (True, "does not answer")])
def test_a_destination_that_is_not_there_is_an_error(network, weft, dpdk, words):
    host = network.host(dpdk=dpdk)
    host.sysctl("net.ipv4.neigh.eth0.retrans_time_ms=20")
    link = {"driver": "ethdev", "device": AF_PACKET} if dpdk else {"driver": "socket"}
    weft.start(plan([stage("generate", count=1), stage("udp_out", to="198.18.0.99:9")],
                    links={"net": {**link, "address": f"{host.address[4]}/24"}}),
               prefix=host.prefix).expect(1, "198.18.0.99", words)


def frame(number, size, vlan=None, ethertype=EXPERIMENTAL_ETHERTYPE):
    """To some other host."""
    tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
    header = bytes([2, 1, 2, 3, 4, 5, 2, 9, 9, 9, 9, 9]) + tag + ethertype
    return header + random_bytes(size - len(header), number)


FRAMES = [frame(number, size, vlan) for number, (size, vlan) in enumerate(
    [(60, None), (64, 7), (1514, None), (1518, 0xa064), (9014, None), (4000, 9)] * 15)]
# The start of a datagram whose other fragments never come.
LONE_FRAGMENT = (frame(0, 14, ethertype=b"\x08\x00") +
                 bytes.fromhex("45000064 00012000 4011ce60 c6120001 c6120002") + bytes(80))


def start_mirror(network, job, receiver_name, cable_mtu=9000, stdout=None, far_keys=None, **keys):
    near, far = network.host(0), network.host(1)
    near.add_cable(cable_mtu)
    far.add_cable(cable_mtu)
    receiver = job(far, receiver_name, stdout, address=far.address[4], **far_keys or {})
    wait_for_port(receiver, far, PORT)
    sender = job(near, "mirror-send", to=at(far.address[4], PORT), **keys)
    wait_for(sender, lambda: "PROMISC" in near.run("ip", "link", "show", "eth1"), "it captures")
    return near, far, sender, receiver


def test_a_filtered_mirror_can_be_read_live_from_standard_output(network, job, tmp_path):
    check_loss = lose_some(network)
    near, _, sender, receiver = start_mirror(
        network, job, "mirror-recv", stdout=subprocess.PIPE, mirror_mtu=9000,
        expression="not ether proto 0x88b6")
    output = bytearray()

    def has_output(count):
        while select.select([receiver.popen.stdout], [], [], 0)[0] and len(output) < count:
            output.extend(os.read(receiver.popen.stdout.fileno(), MIB))
            assert receiver.popen.poll() is None, receiver.log
        return len(output) >= count

    started, offset = time.time(), PCAP_HEADER_BYTES
    for batch in FRAMES[:1], FRAMES[1:]:
        near.send_frames("wire", [frame(0, 100, ethertype=b"\x88\xb6"), *batch])
        for sent in batch:
            offset += 16 + len(sent)
            wait_for(sender, lambda: has_output(offset), "the frame is written")
            assert output[offset - len(sent):offset] == sent
    assert drops(interrupt(sender).expect(0)) == {}
    receiver.expect(0)
    (tmp_path / "mirror.pcap").write_bytes(output + receiver.popen.stdout.read())
    packets = dissect(tmp_path / "mirror.pcap", "eth", "frame.len", "frame.time_epoch")
    assert [int(packet["frame.len"]) for packet in packets] == list(map(len, FRAMES))
    assert all(started <= float(packet["frame.time_epoch"]) <= time.time() for packet in packets)
    assert sender.report["links"]["mirror"]["packets_sent"] == 0
    assert "PROMISC" not in near.run("ip", "link", "show", "eth1")
    check_loss()


def test_frames_that_the_device_missed_or_cut_short_are_drops(network, job):
    near, _, sender, receiver = start_mirror(network, job, "mirror-recv", far_keys={"out": "out"})
    with stalled(sender):
        near.send_frames("wire", [frame(0, 3000)] + [frame(1, 60)] * 3000)
        interrupt(sender)
    lost = drops(sender.expect(1, "missed by the device", "exceeded the link's mtu"))
    receiver.expect(1, f"{sum(lost.values())} messages were dropped")
    assert lost == {"drop_oversize": 1, "drop_missed": 3000 - receiver.counters(0, 1)["messages"]}


def test_a_mirror_has_no_frames_of_other_interfaces_from_while_it_opened(network, job, tmp_path):
    near, far = network.host(0), network.host(1)
    near.add_cable()
    receiver = job(far, "mirror-recv", address=far.address[4], out="out")
    wait_for_port(receiver, far, PORT)
    flood = ["ping", "-q", "-f", "-w", str(int(DEADLINE_SECONDS)), "127.0.0.1"]
    with subprocess.Popen([*near.prefix, *flood], stdout=subprocess.DEVNULL) as ping:
        sender = job(near, "mirror-send", to=at(far.address[4], PORT), count=1)
        try:
            wait_for(sender, lambda: "PROMISC" in near.run("ip", "link", "show", "eth1"),
                     "it captures")
        finally:
            ping.terminate()
    near.send_frames("wire", [frame(1, 60)])
    sender.expect(0)
    receiver.expect(0)
    assert (tmp_path / "out").read_bytes().endswith(frame(1, 60))


def test_a_datagram_that_the_kernel_cannot_reassemble_is_a_drop(network, job):
    near, _, sender, receiver = start_mirror(network, job, "mirror-recv", far_keys={"out": "out"})
    near.sysctl("net.ipv4.ipfrag_time=1")
    near.send_frames("wire", [LONE_FRAGMENT])
    wait_for(sender, lambda: "lacked fragments" in sender.log, "the kernel gives the datagram up")
    assert drops(interrupt(sender).expect(1)) == {"drop_incomplete": 1}
    receiver.expect(1)


def receive_frame(raw):
    """The kernel takes a frame's VLAN tag off, and tells it apart."""
    data, [(_, _, details)], _, _ = raw.recvmsg(MIB, 64)
    vlan, vlan_type = struct.unpack_from("HH", details, 16)
    return data[:12] + (struct.pack("!HH", vlan_type, vlan) if vlan_type else b"") + data[12:]


def test_a_mirror_is_injected_unchanged_and_with_nothing_else(network, job):
    check_loss = lose_some(network)
    near, far, sender, receiver = start_mirror(
        network, job, "inject", far_keys={"mirror_mtu": 9000}, mirror_mtu=9000, count=len(FRAMES))
    with far.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 * MIB)
        raw.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        raw.settimeout(DEADLINE_SECONDS)
        raw.bind(("wire", ETH_P_ALL))
        near.send_frames("wire", FRAMES)
        assert all([receive_frame(raw) == sent for sent in FRAMES])
    sender.expect(0)
    assert receiver.expect(0).report["links"]["mirror"]["packets_sent"] == len(FRAMES)
    check_loss()


def test_an_interface_that_would_discard_injected_frames_is_refused(network, job):
    host = network.host()
    host.add_cable(1500)
    job(host, "inject", mirror_mtu=9000).expect(1, "would discard what exceeds 1500")


def test_two_devices_that_would_split_an_interface_are_refused(network, job):
    host = network.host()
    host.add_cable(1500)
    job(host, "mirror-send", mirror_device="net_af_packet0,iface=wire", driver="ethdev",
        device="net_af_packet1,iface=wire", address="198.18.9.1/24", to="198.18.9.2:7400",
        duration="1s").expect(1, "net_af_packet0 and net_af_packet1 are on one interface")


@pytest.mark.parametrize("link_type, length, original, words", [
    (1, 1515, 1515, "message 2: a frame of 1515 bytes is too long for the link's MTU of 1500"),
    (1, 100, 200, "message 2: only 100 of the frame's 200 bytes"),
    (113, 100, 100, "not packets of link type 113"),
])
def test_a_packet_that_cannot_be_injected_is_an_error(weft, link_type, length, original, words):
    records = [struct.pack("<IIII", 0, 0, kept, whole) + frame(0, kept)
               for kept, whole in [(60, 60), (length, original)]]
    header = struct.pack("<IHHIIII", 0xa1b2c3d4, 2, 4, 0, 0, 65535, link_type)
    (weft.directory / "in").write_bytes(header + b"".join(records))
    weft.start(plan([stage("read", path="in", format="pcap"), stage("inject", link="a")],
                    links=rings())).expect(1, words)


@pytest.mark.threads
def test_a_tap_gets_what_arrives_at_another_worker(weft):
    """Either of the link's two workers may read its one queue."""
    process = weft.run(plan(
        {"lcore": 0, "stages": [stage("udp_in", link="b", port=FEED_PORT, count=300),
                                stage("verify")]},
        {"lcore": 1, "stages": [stage("udp_in", link="b", port=OUT_PORT, duration="10ms"),
                                stage("discard")]},
        {"lcore": 1, "stages": [stage("generate", size=4000, count=300),
                                stage("udp_out", link="a", to=at("198.18.0.2", FEED_PORT))]},
        links=rings()))
    assert process.counters(0, 1)["messages"] == 300


@pytest.mark.parametrize("name, settings, words", [
    ("feed-send", {"group": "198.18.0.1"}, "stages[0].group: expected a multicast address"),
    ("feed-send", {"source": "198.18.0.1"}, "stages[0].source: a source narrows down a group"),
    ("feed-send", {"feed_driver": "ethdev", "feed_device": "net_null0", "feed_address": ""},
     "has no address"),
    ("feed-recv", {"ttl": 256}, "stages[1].ttl"),
    ("feed-recv", {"feed_to": "239.1.2.3"}, "stages[1].to: expected a host and a port"),
])
def test_mistakes_are_refused_before_anything_runs(weft, name, settings, words):
    weft.start(CONFIG / f"{name}.json", settings=settings).expect(2, words)
