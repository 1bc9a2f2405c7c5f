"""Two weft processes joined by memif."""

import json
import os
import signal
import subprocess
import threading
import time
import uuid

import pytest

from harness import CONFIG, GIB, MIB, digest, random_bytes, stage, wait_for_size, wait_until

DATA = random_bytes(4 * MIB)
TIMEOUT_SECONDS = 2
# For a process to notice, say why and exit, on a loaded machine.
SLACK_SECONDS = 2.5


class Pair:
    """Runs the shipped sender and receiver on a socket of their own."""

    def __init__(self, weft):
        self.weft = weft
        self.socket = f"/tmp/weft-test-{uuid.uuid4().hex}"

    def receiver(self, target, timeout=5, behind_fifo=False, endless=False, **keys):
        file = json.loads((CONFIG / "memif-recv.json").read_text())
        stages = file["pipelines"][0]["stages"]
        if endless:
            del stages[0]["peers"]
        if behind_fifo:
            file["pipelines"].append({"stages": [stage("dequeue", fifo="f"), stages.pop()]})
            stages.append(stage("enqueue", fifo="f"))
        settings = {"out": target, "socket": self.socket, "timeout": timeout}
        process = self.weft.start(file, settings=settings, **keys)
        wait_until(lambda: self.is_listening() or process.popen.poll() is not None, "it listens")
        return process

    def sender(self, source, timeout=5, **keys):
        settings = {"in": source, "socket": self.socket, "timeout": timeout}
        return self.weft.start(CONFIG / "memif-send.json", settings=settings, **keys)

    def is_listening(self):
        with open("/proc/net/unix") as sockets:
            return self.socket in sockets.read()

    def under_way(self, target, **keys):
        """A receiver, and a sender that has sent DATA and waits for more."""
        receiver = self.receiver(target.name, TIMEOUT_SECONDS, **keys)
        sender = self.sender("-", TIMEOUT_SECONDS, stdin=subprocess.PIPE)
        sender.feed(DATA)
        wait_for_size(target.with_suffix(".partial"), len(DATA))
        return sender, receiver


@pytest.fixture
def pair(weft):
    return Pair(weft)


def expect_failure_in_time(process, *phrases):
    start = time.monotonic()
    process.expect(1, *phrases)
    assert time.monotonic() - start < TIMEOUT_SECONDS + SLACK_SECONDS


@pytest.mark.parametrize("size", [0, 1, len(DATA)])
def test_a_file_is_in_place_by_the_time_its_sender_succeeds(pair, tmp_path, size):
    (tmp_path / "in").write_bytes(DATA[:size])
    receiver = pair.receiver("out")
    pair.sender("in").expect(0)
    assert digest((tmp_path / "out").read_bytes()) == digest(DATA[:size])
    receiver.expect(0)


def test_a_long_stream_crosses_intact_in_flat_memory(pair, sanitized):
    block_count = (GIB // 2 if sanitized else 2 * GIB) // len(DATA)
    receiver = pair.receiver("-", stdout=subprocess.PIPE, pipesize=MIB)
    sender = pair.sender("-", stdin=subprocess.PIPE, pipesize=MIB)

    def block(number):
        return number.to_bytes(8, "little") + DATA[8:]

    def feed():
        for number in range(block_count):
            sender.feed(block(number))

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    for number in range(block_count):
        if receiver.popen.stdout.read(len(DATA)) != block(number):
            pytest.fail(f"block {number} differs\n{sender.log}{receiver.log}")
        if number == block_count // 8:
            early = [each.peak_memory_bytes() for each in (sender, receiver)]
    late = [each.peak_memory_bytes() for each in (sender, receiver)]
    feeder.join()
    sender.popen.stdin.close()
    assert receiver.popen.stdout.read() == b""
    sender.expect(0)
    receiver.expect(0)
    # A window and a FIFO may yet have been filling at the first look.
    assert all(after - before < 64 * MIB for before, after in zip(early, late)), (early, late)


@pytest.mark.parametrize("behind_fifo", [False, True])
def test_the_receiver_of_a_killed_sender_fails_and_keeps_what_arrived(pair, tmp_path, behind_fifo):
    (tmp_path / "out").write_bytes(b"old")
    sender, receiver = pair.under_way(tmp_path / "out", behind_fifo=behind_fifo)
    sender.popen.kill()
    expect_failure_in_time(receiver, "198.18.0.1:", "timed out", "kept as out.partial")
    assert (tmp_path / "out").read_bytes() == b"old"
    assert digest((tmp_path / "out.partial").read_bytes()) == digest(DATA)


def test_the_idle_sender_of_a_killed_receiver_fails(pair, tmp_path):
    sender, receiver = pair.under_way(tmp_path / "out")
    receiver.popen.kill()
    expect_failure_in_time(sender, "198.18.0.2:7400", "timed out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("victim", [0, 1])
def test_either_side_fails_if_the_other_is_killed_at_full_speed(pair, victim):
    receiver = pair.receiver("-", TIMEOUT_SECONDS, stdout=subprocess.PIPE)
    sides = [pair.sender("/dev/zero", TIMEOUT_SECONDS), receiver]
    receiver.popen.stdout.read(16 * MIB)
    with subprocess.Popen(["cat"], stdin=receiver.popen.stdout, stdout=subprocess.DEVNULL) as cat:
        try:
            sides[victim].popen.kill()
            expect_failure_in_time(sides[1 - victim], "timed out")
        finally:
            cat.kill()


@pytest.fixture
def small_disk(tmp_path):
    """A prefix for a command that is to find 1 MiB of room at disk/, and lists it afterwards."""
    (tmp_path / "disk").mkdir()
    unshare = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    probe = subprocess.run([*unshare, "sh", "-c", mount], cwd=tmp_path, capture_output=True)
    if probe.returncode:
        pytest.skip(f"cannot mount a tmpfs: {probe.stderr.decode().strip()}")
    return [*unshare, "--pid", "--kill-child", "--mount-proc", "sh", "-c",
            f'{mount} && "$@"; status=$?; cp -r disk kept; exit $status', "sh"]


@pytest.mark.parametrize("behind_fifo", [False, True])
def test_the_sender_hears_that_the_receivers_disk_is_full(pair, tmp_path, small_disk, behind_fifo):
    (tmp_path / "in").write_bytes(DATA)
    receiver = pair.receiver("disk/out", behind_fifo=behind_fifo, prefix=small_disk)
    pair.sender("in").expect(1, "No space left on device")
    receiver.expect(1, "No space left on device", "kept as disk/out.partial")
    assert os.listdir(tmp_path / "kept") == ["out.partial"]
    assert digest((tmp_path / "kept/out.partial").read_bytes()) == digest(DATA[:MIB])


@pytest.mark.parametrize("behind_fifo", [False, True])
def test_one_byte_that_cannot_be_written_is_not_confirmed(pair, tmp_path, behind_fifo):
    (tmp_path / "in").write_bytes(b"x")
    receiver = pair.receiver("/dev/full", behind_fifo=behind_fifo)
    pair.sender("in").expect(1, "cannot write /dev/full: No space left on device")
    receiver.expect(1)


def test_a_stopped_receiver_tells_a_sender_that_does_not_finish(pair, tmp_path):
    sender, receiver = pair.under_way(tmp_path / "out")
    receiver.popen.send_signal(signal.SIGINT)
    expect_failure_in_time(sender, "the receiver was stopped")
    receiver.expect(1, "kept as out.partial")


def test_a_second_signal_tells_the_peer(pair, tmp_path):
    sender, receiver = pair.under_way(tmp_path / "out")
    receiver.popen.send_signal(signal.SIGINT)
    receiver.popen.send_signal(signal.SIGTERM)
    receiver.expect(1, "kept as out.partial")
    sender.expect(1, "stopped by a signal")
    assert not (tmp_path / "out").exists()


def test_an_endless_receiver_outlives_a_sender_and_never_mixes_two(pair, tmp_path):
    sender, receiver = pair.under_way(tmp_path / "out", endless=True)
    sender.popen.kill()
    wait_until(lambda: "kept as out.partial" in receiver.log, "the first sender has failed")

    (tmp_path / "in").write_bytes(b"second")
    pair.sender("in").expect(0)
    (tmp_path / "in").write_bytes(b"third")
    pair.sender("in").expect(1, "would be mixed")
    assert (tmp_path / "out").read_bytes() == b"second"
    receiver.popen.send_signal(signal.SIGINT)
    receiver.expect(1)
    assert (receiver.counters(0, 0)["senders"], receiver.counters(0, 0)["failed_senders"]) == (3, 2)


@pytest.mark.parametrize("secret", [False, True])
@pytest.mark.parametrize("stranger", ["memif-send.json", "memif-recv.json"])
def test_another_user_attaches_only_with_a_secret(weft, ordinary_weft, pair, stranger, secret):
    if os.geteuid() != 0:
        pytest.skip("only root can run a process as another user")
    home = ordinary_weft.directory
    (home / "in").write_bytes(b"private")
    shared = {"socket": pair.socket + (",secret=word" if secret else "")}

    def start(name, **settings):
        return (ordinary_weft if name == stranger else weft).start(
            json.loads((CONFIG / name).read_text()), settings={**shared, **settings})

    receiver = start("memif-recv.json", out=home / "out")
    wait_until(pair.is_listening, "it listens")
    sender = start("memif-send.json", timeout=60 if secret else 1, **{"in": home / "in"})
    sender.expect(0 if secret else 1)
    if not secret:
        receiver.popen.terminate()
    assert ("refused a memif peer of another user" in receiver.expect(0).log + sender.log) != secret
    assert (home / "out").exists() == secret
