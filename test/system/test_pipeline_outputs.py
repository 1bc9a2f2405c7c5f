"""What is confirmed is in the file that has the name, or has been read from the pipe."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import threading
import time

import pytest

from harness import (MIB, capture_of, digest, numbered_lines, plan, read, records, stage,
                     unread_bytes, wait_for_size, wait_until, write)

COLLECTOR = write("lines", append=True)


def send_all(loopback, data, format="lines", **keys):
    sender = loopback.send(read(format), **keys)
    sender.popen.communicate(data)
    return sender


def pipe():
    ours, theirs = os.pipe()
    return open(ours, "rb", buffering=0), open(theirs, "wb")


@pytest.mark.parametrize("make_channel", [pipe, socket.socketpair])
@pytest.mark.parametrize("format", ["bytes", "lines"])
@pytest.mark.parametrize("status", [0, 1], ids=["reads", "leaves"])
def test_a_sender_is_confirmed_only_once_the_pipe_has_been_read(loopback, make_channel, format,
                                                                status):
    ours, theirs = make_channel()
    with ours:
        with theirs:
            receiver = loopback.receive(write(format, "-"), popen={"stdout": theirs})
        sender = loopback.send(read(format))
        sender.feed(b"small\n")
        sender.popen.stdin.close()
        wait_until(lambda: unread_bytes(ours) == 6, "the data is in the pipe")
        with pytest.raises(subprocess.TimeoutExpired):
            sender.popen.wait(0.3)
        if status == 0:
            assert os.read(ours.fileno(), 100) == b"small\n"
    for process in sender, receiver:
        process.expect(status, *(["its reader left before the end"] if status else []))


@pytest.mark.parametrize("theirs, ours, data", [("records", "bytes", records([b"a", b"bcde"])),
                                                ("bytes", "records", records([b"a", b"bcde"])),
                                                ("bytes", "lines", b"text\n")])
def test_a_copy_that_would_differ_is_refused_with_both_formats(weft, loopback, tmp_path, theirs,
                                                               ours, data):
    (tmp_path / "in").write_bytes(data)
    names = f'in the format "{ours}"', f'read in the format "{theirs}"'
    receiver = loopback.receive(write(ours))
    loopback.send(read(theirs, "in")).expect(1, *names)
    receiver.expect(1, *names)
    weft.start(plan([read(theirs, "in"), write(ours)])).expect(2, *names)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("writes_more", [False, True])
def test_a_copy_whose_partial_file_was_taken_publishes_nothing(weft, tmp_path, writes_more):
    first, second = (plan([read(), write()]) for _ in range(2))
    first = weft.start(first, stdin=subprocess.PIPE)
    first.feed(b"first")
    wait_for_size(tmp_path / "out.partial", 5)
    (tmp_path / "out.partial").unlink()
    second = weft.start(second, stdin=subprocess.PIPE)
    second.feed(b"second")
    wait_for_size(tmp_path / "out.partial", 6)
    first.popen.communicate(b" and more" if writes_more else b"")
    assert "are kept" not in first.expect(1, "out.partial was moved or removed").log
    assert not (tmp_path / "out").exists()
    second.popen.communicate(b" copy")
    second.expect(0)
    assert [path.read_bytes() for path in tmp_path.glob("out*")] == [b"second copy"]


def test_a_failed_copy_does_not_claim_a_partial_file_that_is_gone(weft, tmp_path):
    process = weft.start(plan([read(), write()]), stdin=subprocess.PIPE)
    process.feed(b"first")
    wait_for_size(tmp_path / "out.partial", 5)
    (tmp_path / "out.partial").unlink()
    process.popen.terminate()
    assert "are kept" not in process.expect(1, "are no longer in out.partial").log


def rename(path):
    path.rename(path.with_suffix(".1"))


def rename_and_create(path):
    rename(path)
    path.touch()


@pytest.mark.parametrize("rotate", [rename, rename_and_create, os.unlink])
@pytest.mark.parametrize("append", [True, False])
def test_a_collector_follows_its_path(loopback, tmp_path, rotate, append):
    out = tmp_path / "out"
    receiver = loopback.receive(write("lines", append=append), peers=None)
    lasting = loopback.send(read("lines"))
    lasting.feed(b"early\n")
    send_all(loopback, b"before\n").expect(0)
    wait_for_size(out, 13)
    rotate(out)
    send_all(loopback, b"after\n").expect(0)
    lasting.popen.communicate(b"late\n")
    lasting.expect(0)
    assert out.read_bytes() == b"after\nlate\n"
    receiver.popen.terminate()
    receiver.expect(0)


def test_a_rotated_capture_starts_with_a_header(loopback, tmp_path):
    loopback.receive(write("pcap", append=True), peers=None)
    for packets in [(1, b"before")], [(2, b"after")]:
        send_all(loopback, capture_of(packets), "pcap").expect(0)
        assert (tmp_path / "out").read_bytes() == capture_of(packets)
        rename(tmp_path / "out")


@pytest.mark.threads
def test_rotations_under_load_neither_lose_nor_repeat_nor_tear_a_line(weft, tmp_path):
    """Each old file is read only at the end. Some lines take several writes."""
    data = b"".join(numbered_lines(start, start + 5000) + b"x" * (start % 7 * 100000) + b"\n"
                    for start in range(0, 300000, 5000))
    process = weft.start(plan([read("lines"), COLLECTOR]), stdin=subprocess.PIPE)
    feeder = threading.Thread(target=process.popen.communicate, args=[data])
    feeder.start()
    parts = []
    while feeder.is_alive():
        if (tmp_path / "out").exists() and len(parts) < 500:
            parts.append((tmp_path / "out").rename(tmp_path / f"out.{len(parts)}"))
        feeder.join(0.001)
    process.expect(0)
    contents = [path.read_bytes() for path in (*parts, tmp_path / "out") if path.exists()]
    assert digest(b"".join(contents)) == digest(data)
    assert all(content.endswith(b"\n") for content in contents if content)


@pytest.mark.parametrize("later", [b"", b"after\n"])
def test_nothing_is_confirmed_once_the_folder_is_gone(loopback, tmp_path, later):
    (tmp_path / "logs").mkdir()
    receiver = loopback.receive(write("lines", "logs/out", append=True), peers=None)
    sender = loopback.send(read("lines"))
    sender.feed(b"before\n")
    wait_for_size(tmp_path / "logs/out", 7)
    shutil.rmtree(tmp_path / "logs")
    sender.popen.communicate(later)
    for process in sender, receiver:
        process.expect(1, "cannot write logs/out: No such file")


def test_a_collector_waits_a_moment_for_its_path_to_come_back(weft, tmp_path):
    (tmp_path / "logs").mkdir()
    process = weft.start(plan([read("lines"), write("lines", "logs/out", append=True)]),
                         stdin=subprocess.PIPE)
    process.feed(b"before\n")
    wait_for_size(tmp_path / "logs/out", 7)
    (tmp_path / "logs").rename(tmp_path / "old")
    process.feed(b"after\n")
    wait_until(lambda: unread_bytes(process.popen.stdin) == 0, "the line has been read")
    time.sleep(0.05)  # For the writer to find the folder missing.
    (tmp_path / "logs").mkdir()
    process.popen.stdin.close()
    process.expect(0, "later messages go to a new one")
    assert (tmp_path / "logs/out").read_bytes() == b"after\n"


def test_a_copy_that_has_its_name_early_is_no_log(loopback, tmp_path):
    receiver = loopback.receive(write("lines"))
    sender = loopback.send(read("lines"), reconnect=True)
    sender.feed(b"start\n")
    wait_for_size(tmp_path / "out", 6)
    (tmp_path / "out").unlink()
    sender.feed(b"tail\n")
    receiver.expect(1, "was moved or removed")
    assert not (tmp_path / "out").exists()


def test_a_new_copy_is_not_added_to_an_unfinished_one(loopback, tmp_path):
    for name, content in ("in", b"one\ntwo\n"), ("out", b"one\n"), ("out.unfinished", b""):
        (tmp_path / name).write_bytes(content)
    receiver = loopback.receive(write("lines"))
    for process in loopback.send(read("lines", "in")), receiver:
        process.expect(1, "to replace it, remove out.unfinished")
    assert (tmp_path / "out").read_bytes() == b"one\n"


def test_a_collection_that_is_stopped_before_all_its_senders_came_is_continued(loopback, tmp_path):
    for line in b"one\n", b"two\n":
        receiver = loopback.receive(write("lines"), peers=2)
        send_all(loopback, line).expect(0)
        receiver.popen.terminate()
        receiver.expect(0)
    assert (tmp_path / "out").read_bytes() == b"one\ntwo\n"


def test_nothing_is_confirmed_into_a_standard_output_whose_file_is_gone(loopback, tmp_path):
    with (tmp_path / "log").open("ab") as log:
        receiver = loopback.receive(write("lines", "-"), peers=None, popen={"stdout": log})
    send_all(loopback, b"before\n").expect(0)
    (tmp_path / "log").unlink()
    for process in send_all(loopback, b"after\n"), receiver:
        process.expect(1, "its file has been removed")


def test_sighup_reopens_a_collectors_file(loopback, tmp_path):
    receiver = loopback.receive(COLLECTOR, peers=None)
    send_all(loopback, b"before\n").expect(0)
    rename(tmp_path / "out")
    receiver.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: (tmp_path / "out").exists() or receiver.popen.poll(), "it has reopened")
    assert receiver.popen.poll() is None
    send_all(loopback, b"after\n").expect(0)
    assert (tmp_path / "out").read_bytes() == b"after\n"


@pytest.mark.parametrize("peers", [None, 1, 2])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_fresh_sender_does_not_replace_what_was_confirmed_before_a_restart(loopback, tmp_path,
                                                                             peers, number):
    out, confirmed = tmp_path / "out", numbered_lines(0, 1000)
    first = loopback.receive(write("lines"), peers=peers)
    resuming = loopback.send(read("lines"), reconnect=True)
    resuming.feed(confirmed)
    wait_for_size(out, len(confirmed))
    resuming.popen.send_signal(signal.SIGSTOP)
    first.popen.send_signal(number)
    first.popen.wait()
    second = loopback.receive(write("lines"), peers=peers)
    send_all(loopback, b"fresh\n").expect(0)
    assert out.read_bytes() == confirmed + b"fresh\n"
    if peers == 1:
        second.expect(0, "adding to out")
        second = loopback.receive(write("lines"), peers=peers)
    resuming.popen.send_signal(signal.SIGCONT)
    resuming.popen.communicate(b"last\n")
    resuming.expect(0)
    second.popen.terminate()
    second.popen.wait()
    assert out.read_bytes().startswith(confirmed + b"fresh\n")
    assert out.read_bytes().endswith(b"last\n")


def test_a_collector_without_an_end_adds_to_its_file(loopback, tmp_path):
    for line in b"one\n", b"two\n":
        receiver = loopback.receive(write("lines"), peers=None)
        send_all(loopback, line).expect(0)
        receiver.popen.terminate()
        receiver.expect(0)
    assert (tmp_path / "out").read_bytes() == b"one\ntwo\n"


def test_a_finished_collection_is_replaced_by_the_next_and_kept(weft, tmp_path):
    for name in "ab":
        sources = [[read("lines", name), stage("enqueue", fifo="f")]] * 2
        (tmp_path / name).write_text(name + "\n")
        weft.run(plan(*sources, [stage("dequeue", fifo="f"), write("lines")]))
    assert {path.name: path.read_bytes() for path in tmp_path.glob("out*")} == {
        "out": b"b\nb\n", "out.previous": b"a\na\n"}


@pytest.mark.parametrize("line", [b"paid 1000000\n", b"x" * MIB + b"\n"], ids=["short", "long"])
def test_a_full_disk_leaves_no_part_of_a_line(weft, tmp_path, line):
    (tmp_path / "out").write_bytes(b"whole\n")
    limit = len(line) * 3 // 4
    process = weft.start(
        plan([read("lines"), COLLECTOR]), stdin=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    process.popen.communicate(line)
    assert process.popen.returncode == 1
    assert (tmp_path / "out").read_bytes() == b"whole\n"


def test_a_collector_never_makes_a_line_of_what_a_crash_has_torn(loopback, tmp_path):
    (tmp_path / "out").write_bytes(b"whole\npaid 10")
    receiver = loopback.receive(COLLECTOR, peers=None)
    send_all(loopback, b"fresh\n").expect(0)
    receiver.popen.terminate()
    receiver.expect(0, "those 7 bytes are now in out.torn")
    assert (tmp_path / "out").read_bytes() == b"whole\nfresh\n"
    assert (tmp_path / "out.torn").read_bytes() == b"paid 10"
