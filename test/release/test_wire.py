"""A released weft and today's talk to each other, each with its own recipes."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (DEADLINE_SECONDS, KIB, MIB, capture_of, digest, random_bytes, records,
                     wait_for_size, wait_until)

# Below the ports that the kernel hands out.
PORT = 17400

LINES = [b"line %d %s\n" % (number, b"x" * (number % 200)) for number in range(3000)]
CONTENTS = {
    "bytes": random_bytes(3 * MIB + 1),
    "lines": b"".join([*LINES, b"\n", b"y" * 200 * KIB + b"\n"]),
    "records": records(random_bytes(size, size) for size in (0, 1, 1500, 0, 70 * KIB, MIB, 7)),
    "pcap": capture_of((10 ** 18 + 1001 * n, random_bytes(60 + 7 * n, n)) for n in range(200)),
}


class Ends:
    """A sender of one version and a receiver of the other."""

    def __init__(self, sending, receiving, runner, address, key_file):
        self.sending, self.receiving = sending, receiving
        self.runner = runner
        self.address = address
        # No pause of a loaded machine may look like a dead peer.
        self.shared = {"key_file": key_file, "timeout": f"{DEADLINE_SECONDS}s"}

    def is_listening(self):
        host = int.from_bytes(socket.inet_aton(self.address), sys.byteorder)
        return f" {host:08X}:{PORT:04X} " in Path("/proc/net/udp").read_text()

    def receive(self, recipe, **settings):
        process = self.runner(self.receiving.weft).start(
            self.receiving.config / recipe,
            settings={**self.shared, "address": self.address, "port": PORT, **settings})
        wait_until(lambda: self.is_listening() or process.popen.poll() is not None, "it listens")
        assert process.popen.poll() is None or process.popen.returncode == 0, process.log
        return process

    def send(self, recipe, settings, **keys):
        return self.runner(self.sending.weft).start(
            self.sending.config / recipe,
            settings={**self.shared, "to": f"{self.address}:{PORT}", **settings}, **keys)


@pytest.fixture(params=["no key", "old key", "new key"])
def key_file(request, old, new, tmp_path):
    if request.param == "no key":
        return "none"
    maker = old if request.param == "old key" else new
    subprocess.run([maker.ctl, "keygen", tmp_path / "key"], check=True)
    return tmp_path / "key"


@pytest.fixture(params=["old to new", "new to old"])
def ends(request, old, new, runner, address, key_file):
    sending, receiving = (old, new) if request.param == "old to new" else (new, old)
    return Ends(sending, receiving, runner, address, key_file)


@pytest.mark.parametrize("source", ["file", "pipe"])
@pytest.mark.parametrize("form", CONTENTS)
def test_each_format_arrives_unchanged(ends, tmp_path, form, source):
    original, copy = tmp_path / "original", tmp_path / "copy"
    receiver = ends.receive("recv.json", format=form, out=copy)
    if source == "file":
        original.write_bytes(CONTENTS[form])
        sender = ends.send("send.json", {"format": form, "in": original})
    else:
        sender = ends.send("send.json", {"format": form}, stdin=subprocess.PIPE)
        sender.popen.communicate(CONTENTS[form], DEADLINE_SECONDS)
    sender.expect(0)
    receiver.expect(0)
    assert digest(copy.read_bytes()) == digest(CONTENTS[form])


@pytest.mark.parametrize("key_file", ["no key"], indirect=True)
def test_a_senders_failure_reaches_the_receiver(ends, tmp_path):
    copy = tmp_path / "copy"
    copy.write_bytes(b"the last good copy")
    receiver = ends.receive("recv.json", format="records", out=copy)
    sender = ends.send("send.json", {"format": "records"}, stdin=subprocess.PIPE)
    sender.feed(CONTENTS["records"][:-1])
    # The last record is cut short only once the two are connected.
    wait_for_size(tmp_path / "copy.partial", 1)
    sender.popen.stdin.close()
    sender.expect(1)
    receiver.expect(1)
    assert copy.read_bytes() == b"the last good copy"


@pytest.mark.parametrize("key_file", ["no key"], indirect=True)
def test_a_receivers_failure_reaches_the_sender(ends, tmp_path):
    original = tmp_path / "original"
    original.write_bytes(CONTENTS["bytes"])
    receiver = ends.receive("recv.json", out="/dev/full")
    ends.send("send.json", {"in": original}).expect(1)
    receiver.expect(1)


@pytest.mark.parametrize("key_file", ["no key", "old key"], indirect=True)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_a_reconnecting_sender_outlives_its_receivers_restart(ends, tmp_path, number):
    out = tmp_path / "out"
    stored, in_flight, backlog = (b"".join(LINES[at:at + 1000]) for at in (0, 1000, 2000))
    # The lower timeout applies, and the restart waits for it. A false alarm only reconnects.
    first = ends.receive("logs-recv.json", out=out, timeout="500ms")
    sender = ends.send("logs-send.json", {"reconnect": "true"}, stdin=subprocess.PIPE)
    sender.feed(stored)
    wait_for_size(out, len(stored))
    sender.feed(in_flight)
    first.popen.send_signal(number)
    first.popen.wait(DEADLINE_SECONDS)
    sender.feed(backlog)
    sender.popen.stdin.close()
    ends.receive("logs-recv.json", out=out, peers=1).expect(0)
    repeats = sender.expect(0).counters(0, 1)["possible_repeats"]
    written = out.read_bytes().splitlines(keepends=True)
    assert list(dict.fromkeys(written)) == LINES
    assert len(written) <= len(LINES) + repeats
