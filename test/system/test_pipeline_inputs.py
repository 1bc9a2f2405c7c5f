"""An input that is stopped, cut short or changed never passes for a whole one."""

import mmap
import os
import signal
import stat
import subprocess

import pytest

from harness import (CONFIG, DEADLINE_SECONDS, MIB, capture_of, digest, numbered_lines, plan,
                     random_bytes, read, records, stage, unread_bytes, wait_for_size, wait_until,
                     write)

GOOD = b"the last good copy\n"
SAMPLES = {"bytes": b"some bytes", "lines": b"a line\n", "records": records([b"a", b"bcde"]),
           "pcap": capture_of([(1, b"packet")])}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").write_bytes(GOOD)
    return tmp_path / "out"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_bytes_that_are_stopped_before_their_end_fail_at_both_ends(loopback, out, number):
    receiver = loopback.receive(write())
    # The tests may run under nohup.
    sender = loopback.send(read(), popen={"prefix": ["env", "--default-signal=HUP"]})
    sender.feed(b"so far")
    wait_for_size(out.with_suffix(".partial"), 6)
    sender.popen.send_signal(number)
    for process in sender, receiver:
        process.expect(1, "stopped before the end of standard input")
    assert out.read_bytes() == GOOD


def test_ctrl_c_that_also_ends_the_producer_is_no_end_of_the_stream(loopback, out):
    receiver = loopback.receive(write())
    producer = subprocess.Popen(["sh", "-c", "echo so far; exec sleep 1000"],
                                stdout=subprocess.PIPE, process_group=0)
    sender = loopback.send(read(), popen={"stdin": producer.stdout, "process_group": producer.pid})
    wait_for_size(out.with_suffix(".partial"), 7)
    os.killpg(producer.pid, signal.SIGTERM)
    producer.communicate()
    sender.expect(1)
    receiver.expect(1)
    assert out.read_bytes() == GOOD


@pytest.mark.parametrize("format", SAMPLES)
def test_an_empty_pipe_never_replaces_a_file_with_content(loopback, out, format):
    receiver = loopback.receive(write(format))
    sender = loopback.send(read(format))
    sender.popen.communicate(capture_of([]) if format == "pcap" else b"")
    for process in sender, receiver:
        process.expect(1, "will not replace out with an empty stream")
    assert [path.read_bytes() for path in out.parent.glob("out*")] == [GOOD]


def test_an_empty_pipe_may_make_a_new_file_and_an_empty_file_may_replace_one(weft, out, tmp_path):
    weft.run(plan([read(), write(path="new")]))
    weft.run(plan([read(path="new"), write()]))
    assert [path.read_bytes() for path in (tmp_path / "new", *tmp_path.glob("out*"))] == [b"", b""]


def test_several_empty_pipes_do_not_replace_a_file_either(loopback, out):
    receiver = loopback.receive(write("lines"), peers=2)
    for _ in range(2):
        loopback.send(read("lines"), popen={"stdin": subprocess.DEVNULL}).expect(0)
    receiver.expect(1, "will not replace out")
    assert out.read_bytes() == GOOD


@pytest.mark.parametrize("format", SAMPLES)
def test_a_file_that_a_pipe_replaces_is_kept(loopback, out, format):
    out.with_suffix(".previous").write_bytes(b"older still")
    receiver = loopback.receive(write(format))
    sender = loopback.send(read(format))
    sender.popen.communicate(SAMPLES[format])
    sender.expect(0)
    receiver.expect(0, "the earlier out is kept as out.previous")
    assert (out.read_bytes(), out.with_suffix(".previous").read_bytes()) == (SAMPLES[format], GOOD)
    assert out.with_suffix(".previous.1").read_bytes() == b"older still"


def test_a_file_that_a_file_replaces_is_not_kept(loopback, out, tmp_path):
    (tmp_path / "in").write_bytes(b"new")
    receiver = loopback.receive(write())
    loopback.send(read(path="in")).expect(0)
    receiver.expect(0)
    assert [path.read_bytes() for path in tmp_path.glob("out*")] == [b"new"]


def overwrite(path):
    with path.open("r+b") as file:
        file.write(b"other")


def overwrite_and_extend(path):
    overwrite(path)
    append(path)


def overwrite_and_hide(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def send_while(weft, tmp_path, change, format="bytes"):
    """The copy goes to a pipe too, which holds the reader in the middle of the file."""
    if not (tmp_path / "in").exists():
        (tmp_path / "in").write_bytes(random_bytes(32 * MIB))
    process = weft.start(plan([read(format, "in"), stage("tee", to=["a", "b"])],
                              [stage("dequeue", fifo="a"), write(format)],
                              [stage("dequeue", fifo="b"), write(format, "-")]),
                         stdout=subprocess.PIPE)
    process.popen.stdout.read(1)
    change(tmp_path / "in")
    process.popen.stdout.read()
    return process


@pytest.mark.parametrize("change, reason", [
    (lambda path: os.truncate(path, 20 * MIB), f"shrank from {32 * MIB} to {20 * MIB} bytes"),
    (overwrite, "was rewritten"),
    (overwrite_and_extend, "was rewritten"),
    (overwrite_and_hide, "was rewritten"),
], ids=["shrunk", "rewritten", "rewritten and longer", "rewritten with its old time"])
def test_a_file_that_changes_while_it_is_read_is_a_failure(weft, tmp_path, out, change, reason):
    send_while(weft, tmp_path, change).expect(1, f"cannot read in: it {reason}")
    assert out.read_bytes() == GOOD


def test_a_rewrite_through_a_mapping_is_a_failure_too(weft, tmp_path, out):
    (tmp_path / "in").write_bytes(bytes(32 * MIB))
    with (tmp_path / "in").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        def fill(byte):
            memory[:] = byte * len(memory)

        fill(b"A")
        send_while(weft, tmp_path, lambda _: fill(b"B")).expect(1, "it was rewritten")
    assert out.read_bytes() == GOOD


def test_a_file_that_grows_by_a_part_of_a_line_is_not_published(weft, tmp_path, out):
    send_while(weft, tmp_path, append, "lines").expect(1, "it is still being written")
    assert out.read_bytes() == GOOD


@pytest.mark.parametrize("change", [append, lambda path: path.chmod(0o600)],
                         ids=["appended to", "chmod"])
def test_a_file_whose_bytes_stay_is_copied(weft, tmp_path, out, change):
    send_while(weft, tmp_path, change).expect(0)
    assert digest(out.read_bytes()) == digest((tmp_path / "in").read_bytes())


@pytest.mark.parametrize("format, whole, fragment", [
    ("lines", b"paid 5\n", b"paid 10"),
    ("records", records([b"paid 5"]), records([b"paid 1000000"])[:-5]),
    ("pcap", capture_of([(1, b"paid 5")]), capture_of([(2, b"paid 1000000")])[24:-5]),
], ids=["lines", "records", "pcap"])
def test_a_stop_in_a_message_reports_the_fragment_and_sends_none_of_it(loopback, tmp_path, format,
                                                                       whole, fragment):
    receiver = loopback.receive(write(format, append=True))
    sender = loopback.send(read(format))
    sender.feed(whole + fragment)
    wait_for_size(tmp_path / "out", len(whole))
    sender.popen.terminate()
    sender.expect(1, "2 of standard input was unfinished")
    receiver.expect(0)
    assert (tmp_path / "out").read_bytes() == whole


def test_a_stop_still_sends_the_lines_that_wait_in_the_pipe(weft):
    process = weft.start(plan([read("lines"), write("lines", "-")]), stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE)
    line, count = b"x" * 4095 + b"\n", 0
    process.wait_until_running()
    os.set_blocking(process.popen.stdin.fileno(), False)

    def is_full():
        nonlocal count
        try:
            while os.write(process.popen.stdin.fileno(), line):
                count += 1
        except BlockingIOError:
            return process.cpu_share(0.2) < 0.1 and unread_bytes(process.popen.stdin) > 0

    wait_until(is_full, "weft reads no more")
    process.popen.terminate()
    wait_until(lambda: "stopped by a signal" in process.log, "the source is stopped")
    assert digest(process.popen.stdout.read()) == digest(line * count)
    process.expect(0)


@pytest.mark.parametrize("mode, umask, expected", [(0o600, 0o022, 0o600), (0o775, 0o027, 0o750),
                                                   (0o4444, 0o002, 0o444)])
@pytest.mark.parametrize("format", ["bytes", "pcap"])
def test_a_new_file_gets_its_sources_permissions_less_the_umask(loopback, tmp_path, format, mode,
                                                                umask, expected):
    (tmp_path / "in").write_bytes(SAMPLES[format])
    (tmp_path / "in").chmod(mode)
    receiver = loopback.receive(write(format), popen={"umask": umask})
    loopback.send(read(format, "in")).expect(0)
    receiver.expect(0)
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == expected


def test_a_private_file_is_private_while_it_arrives_and_where_it_is_appended(weft, tmp_path):
    (tmp_path / "in").write_bytes(numbered_lines(0, 100000))
    (tmp_path / "in").chmod(0o600)
    weft.start(plan([read("lines", "in"), stage("limit", rate="1kbit"),
                     stage("tee", to=["a", "b"])],
                    [stage("dequeue", fifo="a"), write("lines")],
                    [stage("dequeue", fifo="b"), write("lines", "log", append=True)]), umask=0)
    for name in "out.partial", "log":
        wait_for_size(tmp_path / name, 1)
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("recipe, settings, closing", [
    ("send.json", [], "<&-"), ("send.json", ["--set", "in=/dev/stdin"], "<&-"),
    ("send.json", [], "0>/dev/null"), ("recv.json", [], ">&-"),
    ("recv.json", ["--set", "out=/dev/stdout"], ">&-"), ("recv.json", [], "<&- >&- 2>&-"),
    ("recv.json", ["--check"], ">&-"), ("recv.json", ["--set", "out=out", "--report", "-"], ">&-"),
])
def test_a_closed_standard_stream_is_status_2(build_dir, tmp_path, recipe, settings, closing):
    result = subprocess.run(["sh", "-c", f'exec "$@" {closing}', "sh", build_dir / "app/weft/weft",
                             CONFIG / recipe, *settings], cwd=tmp_path, capture_output=True,
                            text=True, timeout=DEADLINE_SECONDS)
    assert result.returncode == 2
    assert "2>" in closing or "cannot " in result.stderr


def test_standard_streams_that_nothing_uses_may_be_closed(weft, tmp_path):
    (tmp_path / "in").write_bytes(b"data")
    weft.run(plan([read(path="in"), write()]), prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert (tmp_path / "out").read_bytes() == b"data"
