"""The dissector in wireshark/, under tshark."""

import collections
import json
import os
import pwd
import random
import shutil
import socket
import struct
import subprocess
import tempfile

import pytest

from harness import (DEADLINE_SECONDS, KIB, ROOT, capture_of, plan, random_bytes, records, stage,
                     wait_for_size, wait_until)
from network import run

WHOLE, FIRST, MORE, PART, STATUS, RESET = 1, 2, 3, 4, 8, 9
CHALLENGE, RESPONSE = 10, 11
CONNECT, COOKIE, ACCEPT, REFUSE, UNKNOWN = range(16, 21)
BAD, GOOD, UNVERIFIED = 0, 1, 2
ORIGIN = 0xfffffff0
PORT = 7411
DECODE_AS = ["-d", f"udp.port=={PORT},weft"]
RAW_IP = 101


def parse(name, value):
    if name.endswith(("data", "padding", "payload", "cookie", "extra", "ephemeral", "noise.tag",
                      "sealed.tag")):
        return bytes.fromhex(value.replace(":", ""))
    is_number = value and isinstance(value, str) and not name.endswith("text")
    return int(value, 0) if is_number else value


def run_tshark(path, *options):
    """Wireshark 4.4 loads no script for root, so it runs as an ordinary user, on copies."""
    if not shutil.which("tshark"):
        pytest.skip("needs tshark")
    nobody = pwd.getpwnam("nobody")
    identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o755)
        for file in path, ROOT / "wireshark/weft.lua":
            os.chmod(shutil.copy(file, home), 0o644)
        return subprocess.run(
            ["tshark", "-n", "-X", "lua_script:weft.lua", "-r", path.name, *options], cwd=home,
            env={"PATH": os.environ["PATH"], "HOME": home}, capture_output=True, encoding="utf-8",
            timeout=DEADLINE_SECONDS, **(identity if os.geteuid() == 0 else {}))


def dissect(path, *options):
    """For each Weft packet, the values of its fields by name, without "weft."."""
    result = run_tshark(path, "-T", "json", "-J", "weft _ws.lua.error _ws.malformed", *options)
    assert result.returncode == 0 and "Lua" not in result.stderr, result.stderr
    assert "_ws.lua.error" not in result.stdout and "Dissector bug" not in result.stdout

    def gather(pairs, found):
        for name, value in pairs:
            if name.startswith("weft."):
                found[name.removeprefix("weft.")].append(parse(name, value))
            if isinstance(value, tuple):
                gather(value, found)
        return found

    frames = json.loads(result.stdout, object_pairs_hook=tuple)
    return [gather(layer, collections.defaultdict(list)) for frame in frames
            for name, layer in dict(dict(frame)["_source"])["layers"] if name == "weft"]


def of_type(packets, kind):
    return [packet for packet in packets if packet["type"] == [kind]]


def values(packets, name):
    return [value for packet in packets for value in packet[name]]


def messages_in(packets):
    """Puts one flow together again from the dissector's fields alone."""
    segments = {(packet["segment"][0] - ORIGIN) % 2 ** 32: packet for packet in packets
                if packet["segment"]}
    messages = []
    for number in range(len(segments)):
        if segments[number]["type"] == [MORE]:
            messages[-1] += segments[number]["message.data"][0]
        else:
            pieces = iter(segments[number]["message.data"])
            messages += [next(pieces) if length else b""
                         for length in segments[number]["message.length"]]
    return messages


def assert_all_sound(packets):
    assert set(values(packets, "checksum.status")) == {GOOD}
    assert not values(packets, "malformed") and not values(packets, "extra")


@pytest.fixture
def ends(weft, network, tmp_path):
    class Ends:
        cable = tmp_path / "cable"

        def __init__(self, offloads=False):
            self.near, self.far = (network.host(lan, offloads=offloads) for lan in (0, 1))

        def start(self, host, stages, link, **keys):
            return weft.start(plan(stages, links={"net": {"driver": "socket", **link}}),
                              prefix=host.prefix, **keys)

        def receive(self, **link):
            process = self.start(self.far, [stage("recv", port=PORT, peers=1, timeout="30s"),
                                            stage("write", path="out", format="records")], link)
            wait_until(lambda: self.far.has_udp_port(PORT), "the receiver listens")
            return process

        def send(self, priority="low", **link):
            return self.start(self.near, [
                stage("read", path="-", format="records"),
                stage("send", to=f"{self.far.address[4]}:{PORT}", timeout="30s", priority=priority),
            ], link, stdin=subprocess.PIPE)

        def transfer(self, messages, priority="low", **link):
            with self.near.capture(self.cable):
                receiver, sender = self.receive(**link), self.send(priority, **link)
                sender.feed(records(messages))
                sender.popen.stdin.close()
                sender.expect(0)
                receiver.expect(0)
            return dissect(self.cable)

    return Ends


MESSAGES = [random_bytes(size, size) for size in (0, 1, 17, 300, 1400, 5000, 100 * KIB, 2)]


def test_a_lossy_transfer_is_found_on_any_port_and_read_back_from_its_fields(network, ends):
    ends = ends()
    network.router.add_rules("forward", lost=("udp length > 1000 numgen inc mod 7 == 3", "drop"))
    packets = ends.transfer(MESSAGES, "high")
    assert_all_sound(packets)
    assert messages_in(packets) == MESSAGES
    assert set(values(packets, "type")) >= {WHOLE, FIRST, MORE, STATUS, CONNECT, COOKIE, ACCEPT}
    assert set(values(of_type(packets, MORE), "flags.high")) == {1}

    connect, accept = of_type(packets, CONNECT)[-1], of_type(packets, ACCEPT)[0]
    assert connect["cookie"][0] in values(of_type(packets, COOKIE), "cookie")
    assert (accept["index"], accept["token"]) == (connect["hello.index"], connect["hello.token"])
    assert set(values(of_type(packets, MORE), "token")) == set(accept["hello.token"])
    assert [connect[name] for name in ("version", "hello.timeout_ms", "hello.tag.high")] == [
        [1], [30000], [1]]
    assert connect["hello.offered.wide"] == accept["hello.offered.wide"] == [1]
    assert values(packets, "ack.range.start") and 1 in values(packets, "closing.confirm")
    assert (ORIGIN + len(MESSAGES)) % 2 ** 32 in values(packets, "ack.consumed")


def test_batches_of_segmentation_offload_are_cut_into_their_packets(ends):
    ends = ends(offloads=True)
    packets = ends.transfer(MESSAGES)
    assert run("tshark", "-n", "-r", ends.cable, "-Y", "udp.length > 2000")
    assert_all_sound(packets)
    assert messages_in(packets) == MESSAGES


def test_sealed_packets_are_shown_as_such(ends, tmp_path):
    (tmp_path / "key").write_text(random_bytes(32).hex())
    (tmp_path / "key").chmod(0o600)
    ends = ends(offloads=True)
    packets = ends.transfer(MESSAGES, key_file="key")
    assert_all_sound(packets)
    assert all(bool(packet["sealed"]) == (packet["type"][0] < CONNECT) for packet in packets)
    assert len(set(values(of_type(packets, MORE), "segment"))) > 100 * KIB // 1500
    assert not values(packets, "message") and not values(packets, "ack")
    assert of_type(packets, CONNECT)[-1]["noise.ephemeral"]
    assert len(of_type(packets, ACCEPT)[0]["noise.payload"][0]) == 44


def test_parts_a_refusal_and_a_reset_are_shown(network, ends, tmp_path):
    (tmp_path / "key").write_text(random_bytes(32).hex())
    ends = ends()
    network.router.add_rules("forward", narrow=("udp length > 1300", "drop"))
    with ends.near.capture(ends.cable):
        receiver = ends.receive()
        ends.send(key_file="key").expect(1)
        sender = ends.send()
        sender.feed(records([MESSAGES[5]]))
        wait_for_size(tmp_path / "out.partial", len(MESSAGES[5]))
        sender.feed(b"\1")  # a record that is cut short
        sender.popen.stdin.close()
        reason = sender.expect(1).log
        receiver.expect(1)
    packets = dissect(ends.cable)
    assert_all_sound(packets)
    assert set(values(of_type(packets, REFUSE), "reason")) == {16}
    part = next(each for each in of_type(packets, PART) if each["part.type"] == [FIRST])
    assert part["part.data"][0] == records([MESSAGES[5]])[:1152]
    reset = of_type(packets, RESET)[0]
    assert reset["reason"] == [1] and reset["reason_text"][0] in reason
    assert reset["ack.priority"] == [0, 1] and of_type(packets, UNKNOWN)


@pytest.mark.parametrize("link", [{}, {"key_file": "key"}], ids=["plain", "sealed"])
def test_a_connection_is_followed_to_its_new_source_port(network, ends, tmp_path, link):
    (tmp_path / "key").write_text(random_bytes(32).hex())
    (tmp_path / "key").chmod(0o600)
    ends = ends()
    with ends.near.capture(ends.cable):
        receiver, sender = ends.receive(**link), ends.send(**link)
        sender.feed(records([MESSAGES[5]]))
        wait_for_size(tmp_path / "out.partial", len(MESSAGES[5]))
        sockets = run(*ends.near.prefix, "ss", "-Hanu").splitlines()
        ports = ", ".join(sorted({line.split()[3].rpartition(":")[2] for line in sockets}))
        network.router.add_rules("forward", broken=(f"udp sport {{ {ports} }}", "drop"))
        sender.feed(records([MESSAGES[4]]))
        sender.popen.stdin.close()
        sender.expect(0)
        receiver.expect(0)
    packets = dissect(ends.cable)
    assert_all_sound(packets)
    assert set(values(of_type(packets, CONNECT), "hello.offered.migration")) == {1}

    def nonces(kind):
        return {(*each["nonce.high"], *each["nonce.low"]) for each in of_type(packets, kind)}

    # Each side has answered a challenge of the other's.
    assert len(set(values(of_type(packets, RESPONSE), "token"))) == 2
    assert nonces(RESPONSE) < nonces(CHALLENGE)


def crc32c(data):
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82f63b78
    return struct.pack("<I", crc ^ 0xffffffff)


def packet(kind, body=b"", flags=0, detail=0, sequence=0):
    data = struct.pack("<BBHIIII", kind, flags, detail, 5, 6, 7, sequence) + body
    return data + crc32c(data)


def ack(*ranges, skips=0):
    fixed = struct.pack("<IIIIHHBBBB", ORIGIN, 2, 3, 4, 5, 6, 7, 8, 9, len(ranges) | skips)
    return fixed + b"".join(struct.pack("<HH", *each) for each in ranges)


@pytest.fixture
def written(tmp_path):
    """Makes a capture of datagrams, each between ports of its own unless `together`."""
    def write(datagrams, together=False):
        address = socket.inet_aton("198.18.0.1")
        (tmp_path / "made").write_bytes(capture_of([
            (0, struct.pack("!BBHIBBH4s4sHHHH", 0x45, 0, 28 + len(data), 0, 64, 17, 0, address,
                            address, 61000 + (0 if together else i), PORT, 8 + len(data), 0) + data)
            for i, data in enumerate(datagrams)], RAW_IP))
        return tmp_path / "made"

    return write


def test_every_field_of_an_acknowledgement_is_in_its_place(written):
    status, = dissect(written([packet(STATUS, ack((1, 3), (20, 22), skips=0x80) + bytes(9), 0x14,
                                      detail=5, sequence=1400)]))
    expected = {
        "index": [5], "token": [6], "number": [7], "probe_length": [1400], "flags.ask": [1],
        "closing.end": [1], "closing.end_seen": [0], "closing.confirm": [1], "ack.priority": [1],
        "ack.next": [ORIGIN], "ack.credit_limit": [2], "ack.consumed": [3], "ack.echo": [4],
        "ack.delay_us": [5], "ack.wait_us": [6], "ack.congested": [7], "ack.beat": [8],
        "ack.duplicates": [9], "ack.range_count": [2], "ack.skips": [1],
        "ack.range.start": [1, 20], "ack.range.end": [3, 22], "checksum.status": [GOOD],
    }
    assert {name: status[name] for name in expected} == expected
    assert status["padding"] == [bytes(9)]


def test_offsets_beyond_sixteen_bits_are_followed_over_bridges(written):
    # A step that wraps, a bridge within a range, and one between two ranges.
    offsets = [(1, 60000), (70000, 135535), (135535, 140000), (205535, 205535), (210000, 210001)]
    ranges = [(start % 2 ** 16, end % 2 ** 16) for start, end in offsets]
    status, = dissect(written([packet(STATUS, ack(*ranges), 2)]))
    assert_all_sound([status])
    assert status["ack.range.bridge"] == [135535, 205535]
    assert [[(number - ORIGIN) % 2 ** 32 for number in status[name]]
            for name in ("ack.range.first", "ack.range.last")] == [
        [1, 70000, 210000], [59999, 139999, 210000]]


def test_a_bad_checksum_is_claimed_only_by_decode_as_and_may_be_taken_as_sealed(written):
    capture = written([packet(MORE, bytes(40))[:-1] + b"x", b"\1" * 100])
    assert dissect(capture) == []
    assert values(dissect(capture, *DECODE_AS), "checksum.status") == [BAD, BAD]
    assert dissect(capture, *DECODE_AS, "-o", "weft.assume_sealed:TRUE")[0]["sealed"]


def test_packets_that_break_the_rules_are_marked_as_malformed(written):
    broken = [
        b"\1", packet(WHOLE)[:23], packet(7), packet(STATUS, flags=0x20), packet(COOKIE, flags=1),
        packet(WHOLE), packet(WHOLE, b"\5\0abc", detail=1), packet(WHOLE, b"\1\0ab", detail=1),
        packet(FIRST, bytes(100)), packet(MORE), packet(PART, b"\xff\0\3\0a"),
        packet(STATUS, ack()[:-1], 2), packet(STATUS, ack((1, 2))[:-1], 2),
        packet(STATUS, ack((1, 2), (2, 3)), 2), packet(CONNECT, bytes(59), detail=1),
        packet(ACCEPT, bytes(43), detail=1), packet(STATUS, ack((0xffff, 0xffff)), 2),
    ]
    packets = dissect(written(broken), *DECODE_AS)
    assert [len(each["malformed"]) for each in packets] == [1] * len(broken)


def test_random_and_cut_packets_raise_no_lua_error(written, tmp_path):
    noise = random.Random(1)
    datagrams = [packet(noise.choice([*range(1, 5), *range(8, 12), *range(16, 21)]),
                        bytes(noise.choices([0, 0, 1, 2, 255], k=noise.randrange(150))),
                        noise.choice([0, 0, 2, 6]), noise.randrange(3), noise.randrange(20))
                 for _ in range(300)]
    datagrams += [each[:noise.randrange(1, len(each))] for each in datagrams[:100]]
    capture = written(datagrams, together=True)
    assert len(dissect(capture, *DECODE_AS)) == len(datagrams)
    for kept in 30, 50, 90:
        run("editcap", "-s", kept, capture, tmp_path / "cut")
        packets = dissect(tmp_path / "cut", *DECODE_AS, "-o", "weft.assume_sealed:TRUE")
        assert len(packets) == len(datagrams) and UNVERIFIED in values(packets, "checksum.status")
