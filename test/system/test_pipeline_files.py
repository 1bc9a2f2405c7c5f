"""What read and write do with files, pipes and signals."""

import os
import resource
import signal
import stat
import subprocess
import time

import pytest

from harness import (
    GIB, MIB, digest, plan, random_bytes, recv, rings, send, stage, wait_for_size, wait_until,
)

DATA = random_bytes(MIB + 1)


def copy(source="in", target="out", timeout="5s", **keys):
    return plan([stage("read", path=source), send(timeout=timeout)],
                [recv(timeout=timeout), stage("write", path=target, **keys)], links=rings())


def size_limit(limit):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))}


@pytest.fixture
def files(tmp_path):
    (tmp_path / "in").write_bytes(DATA)
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path


def test_a_replaced_file_keeps_its_permissions_and_owner(weft, files):
    (files / "out").chmod(0o640)
    if os.geteuid() == 0:
        os.chown(files / "out", 1234, 5678)
    before = (files / "out").stat()
    weft.run(copy())
    after = (files / "out").stat()
    assert digest((files / "out").read_bytes()) == digest(DATA)
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode, before.st_uid, before.st_gid)


def test_a_new_file_follows_the_umask(weft, files):
    weft.run(copy(target="new"), umask=0o027)
    assert stat.S_IMODE((files / "new").stat().st_mode) == 0o640


@pytest.mark.parametrize("target", ["out", "not yet thére"])
def test_a_symbolic_link_stays_and_its_target_is_written(weft, files, target):
    (files / "links").mkdir()
    (files / "links/link").symlink_to(f"../{target}")
    weft.run(copy(target="links/link"))
    assert (files / "links/link").is_symlink()
    assert digest((files / target).read_bytes()) == digest(DATA)


def test_append_adds_to_the_file_in_place(weft, files):
    inode = (files / "out").stat().st_ino
    weft.run(copy(append=True))
    assert digest((files / "out").read_bytes()) == digest(b"old" + DATA)
    assert (files / "out").stat().st_ino == inode


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_gets_the_data_and_nothing_else(weft, files, name):
    with (files / "in").open("rb") as source, (files / "out").open("ab") as target:
        weft.run(copy("-", name), stdin=source, stdout=target)
    assert digest((files / "out").read_bytes()) == digest(b"old" + DATA)


def test_a_failed_write_keeps_the_old_file_and_what_arrived(weft, files):
    run = weft.start(plan([stage("read", path="in"), stage("write", path="out")]),
                     **size_limit(100000))
    run.expect(1, "File too large", "100000 bytes that arrived are kept as out.partial")
    assert (files / "out").read_bytes() == b"old"
    assert digest((files / "out.partial").read_bytes()) == digest(DATA[:100000])


def test_an_earlier_partial_file_survives_success_and_failure(weft, files):
    (files / "out.partial").write_bytes(b"earlier")
    weft.run(copy())
    assert [path.read_bytes() for path in files.glob("out.partial*")] == [b"earlier"]

    run = weft.start(plan([stage("read", path="in"), stage("write", path="out")]),
                     **size_limit(100000))
    run.expect(1, "kept as out.partial, and the earlier file of that name as out.partial.1")
    assert digest((files / "out.partial").read_bytes()) == digest(DATA[:100000])
    assert (files / "out.partial.1").read_bytes() == b"earlier"


def test_a_link_in_the_place_of_the_partial_file_is_not_followed(weft, files):
    (files / "new.partial").symlink_to("out")
    weft.run(copy(target="new"))
    assert (files / "out").read_bytes() == b"old"
    assert digest((files / "new").read_bytes()) == digest(DATA)


def test_a_failure_does_not_take_the_partial_file_of_a_running_transfer(weft, files):
    running = weft.start(copy("-"), stdin=subprocess.PIPE)
    running.feed(b"mine")
    wait_for_size(files / "out.partial", 4)
    failing = weft.start(plan([stage("read", path="in"), stage("write", path="out")]),
                         **size_limit(100000))
    failing.expect(1, "kept as out.partial.1")
    running.popen.stdin.close()
    running.expect(0)
    assert (files / "out").read_bytes() == b"mine"


def test_a_kill_leaves_the_old_file(weft, files):
    run = weft.start(copy("-"), stdin=subprocess.PIPE)
    run.feed(DATA)
    wait_for_size(files / "out.partial", len(DATA))
    run.popen.kill()
    run.expect(-signal.SIGKILL)
    assert (files / "out").read_bytes() == b"old"


def test_each_small_write_to_a_pipe_comes_out_without_waiting_for_more(weft):
    run = weft.start(copy("-", "-"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for line in b"one\n", b"two\n":
        run.feed(line)
        assert run.popen.stdout.readline() == line
    run.popen.stdin.close()
    run.expect(0)


def test_named_pipes_that_stall_for_longer_than_the_timeout_are_no_dead_peer(weft, tmp_path):
    os.mkfifo(tmp_path / "in")
    os.mkfifo(tmp_path / "out")
    run = weft.start(copy(timeout="1s"))
    with (tmp_path / "in").open("wb") as source:
        source.write(DATA)
        time.sleep(1.6)
    assert digest((tmp_path / "out").read_bytes()) == digest(DATA)
    run.expect(0)


def test_a_stalled_reader_holds_back_the_first_source_in_flat_memory(weft):
    count, size = 4096, 65536
    run = weft.start(plan([stage("generate", size=size, count=count), send()],
                          [recv(), stage("enqueue", fifo="f")],
                          [stage("dequeue", fifo="f"), stage("write", path="-")], links=rings()),
                     stdout=subprocess.PIPE)
    received = len(run.popen.stdout.read(1))
    before = run.peak_memory_bytes()
    wait_until(lambda: run.cpu_share(0.3) < 0.1, "everything has come to a halt")
    assert run.peak_memory_bytes() - before < count * size / 2
    while block := run.popen.stdout.read(MIB):
        received += len(block)
    run.expect(0)
    assert received == count * size


def test_a_closed_output_pipe_is_an_error_that_the_sender_hears(weft):
    run = weft.start(copy("/dev/zero", "-"), stdout=subprocess.PIPE)
    run.popen.stdout.read(1)
    run.popen.stdout.close()
    run.expect(1)
    assert "standard output: Broken pipe" in run.report["pipelines"][0]["error"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_ends_the_sources_and_drains(weft, number):
    run = weft.start(plan([stage("generate"), stage("enqueue", fifo="f")],
                          [stage("dequeue", fifo="f"), send()],
                          [recv(peers=None), stage("verify"), stage("write", path="-")],
                          links=rings()), stdout=subprocess.PIPE)
    received = len(run.popen.stdout.read(1))
    run.popen.send_signal(number)
    received += len(run.popen.stdout.read())
    run.expect(0)
    assert received == run.counters(0, 0)["bytes"] > 0


def test_a_file_cut_short_by_a_signal_is_no_complete_copy(weft, files):
    os.truncate(files / "in", 64 * GIB)
    run = weft.start(copy())
    wait_for_size(files / "out.partial", 1)
    run.popen.send_signal(signal.SIGINT)
    run.expect(1, "stopped before the end of in", "kept as out.partial")
    assert (files / "out").read_bytes() == b"old"
    (files / "out.partial").unlink()


def test_a_receiver_that_is_stopped_before_any_sender_leaves_the_file_alone(weft, files):
    run = weft.start(plan([recv(), stage("write", path="out")], links=rings()))
    run.wait_until_running()
    run.popen.send_signal(signal.SIGINT)
    run.expect(0, "no sender came")
    assert (files / "out").read_bytes() == b"old"


def test_the_second_signal_stops_a_drain_that_is_stuck(weft):
    run = weft.start(copy("-", "-"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    run.feed(DATA)
    run.popen.send_signal(signal.SIGINT)
    run.popen.send_signal(signal.SIGTERM)
    run.expect(1, "stopped by a second signal")
