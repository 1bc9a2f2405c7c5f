"""What a send with reconnect outlives, and what it leaves behind when it cannot go on."""

import contextlib
import re
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from harness import (SOCKETS, capture_of, digest, numbered_lines, plan, read, records, recv,
                     send, stage, wait_for_size, wait_until, write)

COLLECTOR = write("lines", append=True)
LINES = numbered_lines(0, 500)


def backlog_of(process, tmp_path):
    return tmp_path / re.search(r"unconfirmed messages are saved in (\S+),", process.log)[1]


@pytest.mark.parametrize("obstacle, reason", [
    ({"allow": "198.18.0.1"}, "does not allow this"),
    ({"link": {"key_file": "key"}}, "the peer requires a key"),
    ({"sink": write("lines", "/dev/full")}, "No space left"),
    ({"sink": write("pcap")}, "expected packets"),
], ids=["allow", "key", "full disk", "format"])
def test_a_sender_says_why_it_is_refused_and_keeps_trying(build_dir, loopback, tmp_path, obstacle,
                                                          reason):
    subprocess.run([build_dir / "app/ctl/weft-ctl", "keygen", tmp_path / "key"], check=True)
    wrong = loopback.receive(**{"sink": COLLECTOR, "peers": None, **obstacle})
    sender = loopback.send(read("lines"), reconnect=True)
    sender.feed(LINES)
    sender.popen.stdin.close()
    sender.await_log(reason)
    sender.await_log("trying again")
    wrong.popen.terminate()
    wrong.popen.wait()
    loopback.receive(COLLECTOR).expect(0)
    sender.expect(0)
    assert (tmp_path / "out").read_bytes() == LINES


def test_a_sender_with_a_key_soon_resumes_with_a_receiver_that_crashed(build_dir, loopback,
                                                                       tmp_path):
    subprocess.run([build_dir / "app/ctl/weft-ctl", "keygen", tmp_path / "key"], check=True)
    keys = {"link": {"key_file": "key"}, "timeout": "1h"}
    crashing = loopback.receive(COLLECTOR, peers=None, **keys)
    sender = loopback.send(read("lines"), reconnect=True, connect_timeout="1s", **keys)
    sender.feed(b"first\n")
    wait_for_size(tmp_path / "out", 1)
    crashing.popen.kill()
    crashing.popen.wait()
    receiver = loopback.receive(COLLECTOR, **keys)
    sender.feed(LINES)
    sender.popen.stdin.close()
    sender.expect(0)
    receiver.expect(0)
    assert (tmp_path / "out").read_bytes().endswith(LINES)


def test_a_receiver_that_accepts_and_always_refuses_is_given_up_on(loopback, tmp_path):
    loopback.receive(write("pcap"), peers=None)
    sender = loopback.send(read("lines"), reconnect=True, reconnect_for="500ms")
    sender.feed(LINES)
    sender.expect(1, "gave up after 500ms")
    assert backlog_of(sender, tmp_path).read_bytes() == LINES


@pytest.mark.threads
@pytest.mark.parametrize("format, data", [
    ("lines", numbered_lines(0, 5000)),
    ("records", records([b"", bytes(10000), b"\n"] * 4)),
    ("pcap", capture_of([(number, bytes(1000)) for number in range(50)], 101)),
], ids=["lines", "records", "pcap"])
def test_a_stopped_sender_saves_its_backlog_and_what_waited_behind_it(weft, loopback, tmp_path,
                                                                      format, data):
    sender = loopback.send(read(format), reconnect=True, arena="16KiB")
    sender.wait_until_running()
    sender.feed(data)
    sender.popen.terminate()
    backlog = backlog_of(sender.expect(1, f'with the format "{format}"'), tmp_path)
    assert stat.S_IMODE(backlog.stat().st_mode) == 0o600
    weft.run(plan([read(format, backlog), write(format)]))
    assert digest((tmp_path / "out").read_bytes()) == digest(data)


def test_only_the_main_thread_takes_a_stop(loopback):
    sender = loopback.send(read("lines"), reconnect=True)
    sender.wait_until_running()
    masks = {}
    for task in Path(f"/proc/{sender.popen.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = (task / "status").read_text()
            # A thread that is just ending shows no signal state.
            if "Threads:\t0" not in status:
                masks[int(task.name)] = int(re.search(r"SigBlk:\s*(\w+)", status)[1], 16)
    del masks[sender.popen.pid]
    assert masks and all(mask >> (signal.SIGTERM - 1) & 1 for mask in masks.values())


def test_a_sender_that_gives_up_ends_though_its_input_has_not(loopback, tmp_path):
    data = numbered_lines(0, 3000)
    sender = loopback.send(read("lines"), reconnect=True, reconnect_for="1s", timeout="1h",
                           arena="4KiB")
    sender.feed(data)
    assert backlog_of(sender.expect(1, "gave up after 1s"), tmp_path).read_bytes() == data


@pytest.mark.parametrize("numbers", [[signal.SIGTERM], [signal.SIGTERM, signal.SIGINT]],
                         ids=["once", "twice"])
def test_the_backlog_holds_what_a_hung_receiver_did_not_confirm(loopback, tmp_path, numbers):
    receiver = loopback.receive(COLLECTOR, peers=None)
    sender = loopback.send(read("lines"), reconnect=True, arena="1KiB")
    early, late = numbered_lines(0, 1000), numbered_lines(0, 3, b"late")
    sender.feed(early)
    wait_for_size(tmp_path / "out", len(early))
    wait_until(lambda: sender.cpu_share(0.2) < 0.1, "the receipts have come")
    receiver.popen.send_signal(signal.SIGSTOP)
    sender.feed(late)
    wait_until(lambda: sender.cpu_share(0.2) < 0.1, "the lines are on their way")
    for number in numbers:
        sender.popen.send_signal(number)
    saved = backlog_of(sender.expect(1), tmp_path).read_bytes()
    assert saved.endswith(late) and (early + late).endswith(saved) and len(saved) <= 1024


def test_a_stopped_sender_with_nothing_unconfirmed_succeeds(loopback, tmp_path):
    sender = loopback.send(read("lines"), reconnect=True)
    sender.wait_until_running()
    sender.popen.terminate()
    sender.expect(0)
    assert not list(tmp_path.glob("backlog*"))


def test_a_failed_source_leaves_its_undelivered_lines_in_the_backlog(loopback, tmp_path):
    source = stage("run", command=["sh", "-c", "echo last words; exit 3"], format="lines")
    sender = loopback.send(source, reconnect=True, timeout="100ms").expect(1, "status 3")
    assert backlog_of(sender, tmp_path).read_bytes() == b"last words\n"


def test_a_relay_leaves_the_backlog_to_a_sender_that_keeps_its_own(weft, loopback, tmp_path):
    onward = send(link="b", to=f"127.0.0.2:{loopback.port}", reconnect=True, timeout="500ms")
    relay = weft.start(plan([recv(port=loopback.port, peers=None, timeout="1h"), onward],
                            links=SOCKETS))
    sender = loopback.send(read("lines"), reconnect=True)
    sender.feed(LINES)
    relay.await_log("trying again")
    for process in relay, sender:
        process.popen.terminate()
        process.expect(1)
    assert [path.read_bytes() for path in tmp_path.glob("backlog*")] == [LINES]


@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize("through_fifo", [False, True])
def test_a_stopped_collector_dismisses_senders_that_can_resume(weft, loopback, tmp_path, busy,
                                                               through_fifo):
    """With an hour's timeout, a collector that waited for them would not end."""
    source = recv(port=loopback.port, peers=None, timeout="1h")
    stages = [[source, stage("enqueue", fifo="f")], [stage("dequeue", fifo="f"), COLLECTOR]] \
        if through_fifo else [[source, COLLECTOR]]
    collector = weft.start(plan(*stages, links=SOCKETS))
    data = numbered_lines(0, 40000 if busy else 1)
    sender = weft.start(plan([read("lines"), stage("limit", rate="4Mbit", burst="1KiB"),
                              send(to=loopback.to, reconnect=True, timeout="1h")], links=SOCKETS),
                        stdin=subprocess.PIPE)
    sender.feed(data)
    wait_for_size(tmp_path / "out", 1)
    collector.popen.terminate()
    assert collector.expect(0).counters(0, 0)["failed_senders"] == 0
    sender.popen.stdin.close()
    loopback.receive(COLLECTOR).expect(0)
    sender.expect(0)
    lines = (tmp_path / "out").read_bytes().splitlines(keepends=True)
    assert digest(b"".join(dict.fromkeys(lines))) == digest(data)


def test_a_receiver_that_is_stopped_within_the_file_it_waits_for_fails(weft, loopback, tmp_path):
    (tmp_path / "in").write_bytes(LINES)
    receiver = loopback.receive(write("lines"))
    weft.start(plan([read("lines", "in"), stage("limit", rate="8bit", burst=10),
                     send(to=loopback.to, reconnect=True)], links=SOCKETS))
    wait_for_size(tmp_path / "out", 1)
    receiver.popen.terminate()
    receiver.expect(1, "stopped before the sender had finished")
    assert (tmp_path / "out.unfinished").exists()
