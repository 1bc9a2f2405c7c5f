"""The jobs of doc/pipelines.md, each run from its files in config/ across a router that loses."""

import os
import pty
import select
import signal
import socket
import subprocess
import time

import pytest

from harness import (CONFIG, DEADLINE_SECONDS, KIB, MIB, capture_of, digest, parse_records,
                     random_bytes, wait_for_size, wait_until)
from network import run

PORT, DETECTOR_PORT = 7400, 5000
FRAME_FIELDS = ["frame.time_epoch", "frame.len", "frame.cap_len", "frame.encap_type",
                "frame.md5_hash"]


class Site:
    """Hosts on LANs of their own. One of every 17 of Weft's packets between them is lost."""

    def __init__(self, weft, network):
        self.weft = weft
        self.network = network
        carried = f"meta l4proto udp udp dport != {DETECTOR_PORT}"
        network.router.add_rules("forward", lost=(f"{carried} numgen inc mod 17 == 8", "drop"))

    def host(self, **keys):
        return self.network.host(lan=len(self.network.hosts), **keys)

    def start(self, host, name, stdin=subprocess.DEVNULL, **settings):
        return self.weft.start(CONFIG / f"{name}.json", prefix=host.prefix, stdin=stdin,
                               settings={"timeout": "30s", **settings})

    def listen(self, host, name, port=PORT, **settings):
        process = self.start(host, name, port=port, address=host.address[4], **settings)
        wait_until(lambda: process.popen.poll() is not None or host.has_udp_port(port),
                   "it listens")
        return process


def to(host, port=PORT):
    return f"{host.address[4]}:{port}"


@pytest.fixture
def site(weft, network):
    yield Site(weft, network)
    assert network.router.packets("lost") > 0


def test_a_file_and_a_pipe_are_sent_to_another_host(site, tmp_path):
    near, far = site.host(), site.host()
    data = random_bytes(2 * MIB)
    (tmp_path / "my données").write_bytes(data)
    receivers = [site.listen(far, "recv", out="file"),
                 site.listen(far, "recv", out="pipe", port=PORT + 1)]
    site.start(near, "send", to=to(far), **{"in": "my données"}).expect(0)
    piped = site.start(near, "send", to=to(far, PORT + 1), stdin=subprocess.PIPE)
    piped.popen.communicate(data, timeout=DEADLINE_SECONDS)
    for process in piped, *receivers:
        assert "\r" not in process.expect(0).log
    for name in "file", "pipe":
        assert digest((tmp_path / name).read_bytes()) == digest(data)


def test_allow_lets_in_only_the_named_networks(site, tmp_path):
    far, stranger, friend = site.host(), site.host(), site.host()
    (tmp_path / "in").write_bytes(random_bytes(100 * KIB))
    receiver = site.listen(far, "recv", out="out", allow="198.18.2.0/24")
    site.start(stranger, "send", to=to(far), **{"in": "in"}).expect(1, "does not allow this")
    site.start(friend, "send", to=to(far), **{"in": "in"}).expect(0)
    assert receiver.expect(0).report["workers"][0]["connects_refused"] > 0


def test_a_terminal_gets_a_progress_line(build_dir, network, tmp_path, weft):
    host = network.host()
    (tmp_path / "in").write_bytes(bytes(MIB))
    weft.start(CONFIG / "recv.json", prefix=host.prefix, settings={"out": "out"})
    terminal, its_end = pty.openpty()
    command = [*host.prefix, build_dir / "app/weft/weft", CONFIG / "share.json", "--set", "in=in",
               "--set", "rate=1kbit"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=its_end) as sender:
        shown = b""
        while b"out: 0.1 MiB of 1.0 (6%)" not in shown and \
                select.select([terminal], [], [], DEADLINE_SECONDS)[0]:
            shown += os.read(terminal, 4096)
        sender.kill()
    os.close(terminal)
    os.close(its_end)
    assert b"\r\x1b[Kout: 0.1 MiB of 1.0 (6%), " in shown


def frames(path):
    return run("tshark", "-n", "-r", path, "--disable-protocol", "eth", "-T", "fields",
               "-o", "frame.generate_md5_hash:TRUE", *(f"-e{field}" for field in FRAME_FIELDS))


def test_captures_are_replayed_with_every_frame_time_and_length(site, captures, tmp_path):
    near, far = site.host(), site.host()
    paths = sorted(set(captures.glob("*.pcap*")) - set(captures.glob("[mL]*")))
    assert len(paths) >= 6
    for port, path in enumerate(paths, PORT):
        receiver = site.listen(far, "recv", port, out=path.name, format="pcap")
        site.start(near, "replay", to=to(far, port), **{"in": path}).expect(0)
        receiver.expect(0)
        assert frames(tmp_path / path.name) == frames(path) != "", path.name


def test_a_capture_that_libpcap_cannot_finish_fails_at_both_ends(site, captures, tmp_path):
    near, far = site.host(), site.host()
    (tmp_path / "cut").write_bytes((captures / "DnsPackets.pcap").read_bytes()[:-9])
    for path, reason in ((captures / "mixed-link-types.pcapng", "different from the type"),
                         ("cut", "truncated dump file"), (CONFIG / "recv.json", "unknown file")):
        receiver = site.listen(far, "recv", out="out", format="pcap")
        site.start(near, "replay", to=to(far), **{"in": path}).expect(1, reason)
        receiver.expect(1, reason)
        assert not (tmp_path / "out").exists()


def test_a_capture_is_replayed_at_its_recorded_pace(site, tmp_path):
    near, far = site.host(), site.host()
    hour_ns = 3600 * 10 ** 9
    early = [(5 * hour_ns + number * 10 ** 7, bytes([number]) * 1000) for number in range(50)]
    (tmp_path / "in").write_bytes(capture_of([*early, (6 * hour_ns, b"late")]))
    receiver = site.listen(far, "recv", out="out", format="pcap")
    began = time.monotonic()
    sender = site.start(near, "replay", to=to(far), pace="recorded", **{"in": "in"})
    wait_for_size(tmp_path / "out.partial", len(capture_of(early)))
    assert time.monotonic() - began >= 0.49
    sender.popen.terminate()
    sender.expect(1, "stopped before the end of in")
    receiver.expect(1)
    assert (tmp_path / "out.partial").read_bytes() == capture_of(early)


def test_logs_from_many_hosts_are_collected_line_by_line(site, tmp_path):
    collector = site.host()
    receiver = site.listen(collector, "logs-recv", out="all", peers=3)
    logs = {name: [name + b" %d \xff\0\r" % number + name * (number % 7 * 3000 if number % 50 == 0
                                                             else number % 40) + b"\n"
                   for number in range(3000)] + [name * 600 * KIB + b"\n"]
            for name in (b"a", b"b", b"c")}
    senders = []
    for name, lines in logs.items():
        (tmp_path / name.decode()).write_bytes(b"".join(lines)[:-1])
        senders.append(site.start(site.host(), "logs-send", to=to(collector),
                                  **{"in": name.decode()}))
    for process in *senders, receiver:
        process.expect(0)
    collected = [line + b"\n" for line in (tmp_path / "all").read_bytes().split(b"\n")[:-1]]
    assert len(collected) == 3 * 3001
    for name, lines in logs.items():
        assert digest(b"".join(line for line in collected if line.startswith(name))) == \
            digest(b"".join(lines))


def test_jumbo_datagrams_are_recorded_and_spread_over_four_hosts(site, tmp_path):
    gateway = site.host(mtu=9000)
    detector = site.network.host(lan=0, mtu=9000)
    farm = [site.host(mtu=9000) for _ in range(4)]
    receivers = [site.listen(host, "recv", out=f"part{number}", format="records")
                 for number, host in enumerate(farm)]
    spreader = site.listen(gateway, "spread", DETECTOR_PORT, out="all", mtu=9000, by="field",
                           offset=2, width=2, endian="little",
                           **{f"to{number}": to(host) for number, host in enumerate(farm, 1)})
    datagrams = [b"\xff\xff" + (number // 3).to_bytes(2, "little") + random_bytes(8900, number)
                 for number in range(240)]
    with detector.socket(socket.AF_INET, socket.SOCK_DGRAM) as source:
        for count, datagram in enumerate(datagrams, 1):
            source.sendto(datagram, (gateway.address[4], DETECTOR_PORT))
            if count % 8 == 0:
                wait_for_size(tmp_path / "all.partial", count * (4 + len(datagram)))
    spreader.popen.terminate()
    for process in spreader, *receivers:
        process.expect(0)
    assert parse_records((tmp_path / "all").read_bytes()) == datagrams
    for number in range(4):
        assert parse_records((tmp_path / f"part{number}").read_bytes()) == \
            [datagram for datagram in datagrams if datagram[2] % 4 == number]


def test_a_link_is_shared_by_a_limited_sender_and_an_urgent_one(site, tmp_path):
    near, far = site.host(), site.host()
    data = random_bytes(MIB)
    (tmp_path / "in").write_bytes(data)
    site.network.router.add_rules("prerouting",
                                  urgent=(f"udp dport {PORT + 1} udp length > 1000 ip dscp ef", ""),
                                  bulk=(f"udp dport {PORT} udp length > 1000 ip dscp ef", ""))
    receivers = [site.listen(far, "recv", PORT + i, out=f"out{i}") for i in range(2)]
    bulk = site.start(near, "share", to=to(far), rate="16Mbit", burst="4KiB", **{"in": "in"})
    urgent = site.start(near, "share", to=to(far, PORT + 1), rate="10Gbit", priority="high",
                        **{"in": "in"})
    for process in bulk, urgent, *receivers:
        process.expect(0)
    assert (tmp_path / "out0").read_bytes() == (tmp_path / "out1").read_bytes() == data
    assert bulk.counters(0, 2)["seconds"] >= (MIB - 70 * KIB) * 8 / 16e6
    assert site.network.router.packets("urgent") > 700 and not site.network.router.packets("bulk")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_sender_outlives_its_receivers_restart(site, tmp_path, number):
    near, far = site.host(), site.host()
    lines = [b"line %d %s\n" % (index, b"x" * 90) for index in range(6000)]
    out = tmp_path / "out"
    receiver = site.listen(far, "logs-recv", out=out, timeout="2s")
    sender = site.start(near, "logs-send", to=to(far), reconnect="true", stdin=subprocess.PIPE)
    sender.feed(b"".join(lines[:2000]))
    wait_for_size(out, len(b"".join(lines[:2000])))
    sender.feed(b"".join(lines[2000:3000]))
    receiver.popen.send_signal(number)
    receiver.popen.wait(DEADLINE_SECONDS)
    sender.feed(b"".join(lines[3000:]))
    sender.popen.stdin.close()
    site.listen(far, "logs-recv", out=out, peers=1).expect(0)
    repeats = sender.expect(0, "may be repeats").counters(0, 1)["possible_repeats"]
    written = out.read_bytes().splitlines(keepends=True)
    assert list(dict.fromkeys(written)) == lines
    assert len(written) <= len(lines) + repeats
