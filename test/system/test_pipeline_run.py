"""The run stage, and the recipes that use it."""

import signal
import subprocess
from pathlib import Path

import pytest

from harness import (CONFIG, MIB, SOCKETS, capture_of, digest, plan, random_bytes, read, records,
                     recv, send, stage, wait_for_size, wait_until, write)

# Leaves its own number and a grandchild's in a file, and never ends by itself.
STUBBORN = 'trap "" TERM; sleep 1000 & echo $$ $! >pids.new; mv pids.new pids; echo begun; wait'


def run(*words, **keys):
    return stage("run", command=list(words), **keys)


def shell(script, **keys):
    return run("sh", "-c", script, **keys)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.threads
@pytest.mark.parametrize("format, data", [
    ("bytes", random_bytes(9 * MIB)), ("lines", b"one\ntwo\n"), ("records", records([b"a", b""])),
    ("pcap", capture_of([(1, b"packet")])), ("bytes", b"")], ids=lambda value: len(value))
def test_a_commands_output_is_another_commands_input(loopback, tmp_path, format, data):
    (tmp_path / "in").write_bytes(data)
    receiver = loopback.receive(shell("cat >out", format=format))
    loopback.send(run("cat", "in", format=format)).expect(0)
    receiver.expect(0)
    assert digest((tmp_path / "out").read_bytes()) == digest(data)


def test_a_command_vouches_for_its_output(weft, tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    weft.run(plan([run("true"), write()]))
    assert [path.read_bytes() for path in tmp_path.glob("out*")] == [b""]


def test_words_stay_words(weft, tmp_path):
    words = ["a b", "", "$HOME", "; echo *", "\\n'\"", "-é"]
    weft.run(plan([run("printf", "[%s]", *words, "${text}"), write()]),
             settings={"text": "$(id) ${x}"})
    assert (tmp_path / "out").read_text() == "".join(f"[{word}]" for word in words) + \
        "[$(id) ${x}]"


@pytest.mark.parametrize("source, reason", [
    (shell("echo part; echo my own words >&2; exit 3"), "sh exited with status 3"),
    (shell("echo part; exec >&-; sleep 0.2; kill -KILL $$"), "sh was ended by signal 9"),
    (run("tarr", "c", "doc"), "cannot run tarr: No such file"),
], ids=["status", "signal", "mistyped"])
def test_a_source_that_fails_fails_both_ends(loopback, tmp_path, source, reason):
    (tmp_path / "out").write_bytes(b"good")
    receiver = loopback.receive(write())
    sender = loopback.send(source).expect(1, reason)
    receiver.expect(1, reason)
    assert ("my own words" in sender.log) == ("my own words" in source["command"][2])
    assert (tmp_path / "out").read_bytes() == b"good"


def test_the_last_fragment_of_a_failed_source_is_no_line(weft, tmp_path):
    weft.start(plan([shell("printf 'whole\\npaid 10'; exit 1", format="lines"),
                     write("lines", append=True)])).expect(1, "line 2 of the output of sh")
    assert (tmp_path / "out").read_bytes() == b"whole\n"


@pytest.mark.parametrize("size", [5, 9 * MIB])
@pytest.mark.parametrize("sink, reason", [
    (shell("cat >/dev/null; exit 3"), "sh exited with status 3"),
    (shell("exit 4"), "sh exited with status 4 before it had read all"),
    (run("true"), "true did not read all of its input"),
    (run("tarr", "x"), "cannot run tarr: No such file"),
], ids=["status", "early status", "unread", "mistyped"])
def test_a_sink_that_fails_fails_both_ends(loopback, tmp_path, sink, reason, size):
    (tmp_path / "in").write_bytes(bytes(size))
    receiver = loopback.receive(sink)
    loopback.send(read(path="in")).expect(1, reason)
    receiver.expect(1, reason)


def test_what_a_command_has_started_finishes_before_its_sender_succeeds(weft, tmp_path):
    (tmp_path / "in").write_bytes(b"data")
    weft.run(plan([read(path="in"), shell("cat >new; (sleep 0.3; mv new out) &")]))
    assert (tmp_path / "out").read_bytes() == b"data"


@pytest.mark.parametrize("script", ["cat >new; mv new out",
                                    "timeout 1000 sh -c 'cat >new; mv new out'; exit $?"],
                         ids=["its own process group", "another"])
def test_a_sink_never_sees_the_end_of_a_stream_that_failed(loopback, tmp_path, script):
    receiver = loopback.receive(shell(script))
    sender = loopback.send(read())
    sender.feed(b"part")
    wait_for_size(tmp_path / "new", 4)
    sender.popen.terminate()
    sender.expect(1)
    receiver.expect(1, "sh was stopped")
    assert not (tmp_path / "out").exists()


def test_each_sender_has_a_command_and_a_verdict_of_its_own(loopback):
    receiver = loopback.receive(shell("exit $(cat)", format="lines"), peers=None)
    senders = [loopback.send(read("lines")) for _ in range(2)]
    for status, sender in enumerate(senders):
        sender.feed(b"%d\n" % status)
    for status, sender in reversed(list(enumerate(senders))):
        sender.popen.stdin.close()
        sender.expect(status)
    receiver.popen.terminate()
    receiver.expect(1)


def test_a_sink_refuses_a_sender_that_needs_receipts(loopback):
    receiver = loopback.receive(run("cat", format="lines"))
    loopback.send(read("lines"), reconnect=True)
    receiver.expect(1, "a command gives only its exit status")


@pytest.mark.parametrize("role", ["source", "sink"])
@pytest.mark.parametrize("numbers", [[signal.SIGTERM], [signal.SIGTERM, signal.SIGINT],
                                     [signal.SIGKILL]], ids=["stopped", "twice", "killed"])
def test_no_command_outlives_weft(weft, tmp_path, role, numbers):
    stages = [shell(STUBBORN), write()] if role == "source" else [read(), shell(STUBBORN)]
    process = weft.start(plan(stages), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    wait_for_size(tmp_path / "pids", 1)
    for number in numbers:
        process.popen.send_signal(number)
    process.expect(-signal.SIGKILL if signal.SIGKILL in numbers else 1)
    pids = (tmp_path / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)), "the command and its child have ended")


def test_a_stopped_source_of_lines_may_end_well_and_say_a_last_word(weft, tmp_path):
    script = 'trap "echo last; exit 0" TERM; echo first; while :; do sleep 0.05; done'
    process = weft.start(plan([shell(script, format="lines"), write("lines")]))
    wait_for_size(tmp_path / "out.partial", 6)
    process.popen.terminate()
    process.expect(0)
    assert (tmp_path / "out").read_bytes() == b"first\nlast\n"


def test_a_command_starts_with_clean_signals_and_descriptors(weft, tmp_path):
    process = weft.run(plan([run("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"), write()],
                            [run("ls", "/proc/self/fd"), write(path="fds")]),
                       preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    # The C library keeps two real-time signals for itself.
    assert [int(mask, 16) & 0x7fffffff for mask in
            (tmp_path / "out").read_text().split()[1::2]] == [0, 0], process.log
    assert (tmp_path / "fds").read_text().split() == ["0", "1", "2", "3"]


def test_the_tar_recipes_copy_a_folder_and_replace_nothing(weft, tmp_path, port):
    source, target = tmp_path / "-my \\tree*", tmp_path / "$copy \\n"
    (source / "inner").mkdir(parents=True)
    (source / "inner/file").write_bytes(random_bytes(MIB))
    target.mkdir()

    def copy(status, *phrases, source=source.name):
        receiver = weft.start(CONFIG / "tar-recv.json", settings={"out": target.name, "port": port})
        receiver.wait_until_running()
        sender = weft.start(CONFIG / "tar-send.json",
                            settings={"in": source, "to": f"127.0.0.1:{port}"})
        for process in sender, receiver:
            process.expect(status, *phrases)
        assert (target / "inner/file").read_bytes() == random_bytes(MIB)

    copy(0)
    (source / "inner/file").write_bytes(b"changed")
    copy(1, "tar exited with status 2")
    copy(1, "tar exited with status 2", source="missing")


def converse(weft, port, script, source=None):
    """A receiver whose command answers, and a sender that stores the answer."""
    receiver = weft.start(plan([recv(port=port, timeout="60s"), shell(script), stage("reply")],
                               links=SOCKETS))
    receiver.wait_until_running()
    return receiver, weft.start(plan([source or read(), send(to=f"127.0.0.1:{port}", timeout="60s"),
                                      write()], links=SOCKETS), stdin=subprocess.PIPE)


def test_a_commands_output_goes_back_while_its_input_comes(weft, port, tmp_path):
    data = random_bytes(50 * MIB)
    (tmp_path / "in").write_bytes(data)
    for process in converse(weft, port, "cat; printf end", read(path="in")):
        process.expect(0)
    assert digest((tmp_path / "out").read_bytes()) == digest(data + b"end")


def test_the_answer_of_a_command_that_fails_never_looks_complete(weft, port, tmp_path):
    for process in converse(weft, port, "echo part; exec >&-; sleep 1.2; exit 3"):
        process.expect(1, "sh exited with status 3")
    assert {path.name: path.read_bytes() for path in tmp_path.glob("out*")} == {
        "out.partial": b"part\n"}


def test_a_command_in_the_middle_is_a_filter_that_stops_with_its_sink(weft, tmp_path):
    (tmp_path / "in").write_bytes(b"b\na\n")
    weft.run(plan([read(path="in"), run("sort"), run("tr", "a-z", "A-Z"), write()]))
    assert (tmp_path / "out").read_bytes() == b"A\nB\n"
    weft.start(plan([read(path="in"), run("yes"), write(path="/dev/full")])).expect(
        1, "No space left", "yes was stopped")
    weft.start(plan([read("lines"), run("sort", format="lines"), write()])).expect(
        2, 'expected "bytes" in the middle')
