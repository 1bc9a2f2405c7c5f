"""tee, balance, limit, reconnect and a program's own stage."""

import os
import subprocess

import pytest

from harness import (KIB, MIB, SOCKETS, Weft, parse_records, plan, records, recv, rings, send,
                     stage, wait_for_size)

MESSAGES = [number.to_bytes(3, "big") + bytes(number * 37 % 2000) for number in range(3000)]
READ = stage("read", path="in", format="records")


@pytest.fixture(autouse=True)
def input_file(tmp_path):
    (tmp_path / "in").write_bytes(records(MESSAGES))


def branch(name, *stages, size="4KiB"):
    return [stage("dequeue", fifo=name, size=size),
            *(stages or [stage("write", path=name, format="records")])]


def written(directory, name):
    return parse_records((directory / name).read_bytes())


@pytest.mark.threads
def test_tee_gives_a_slow_and_a_fast_branch_everything_up_to_a_timed_end(weft):
    slow = stage("limit", rate="200Mbit"), stage("verify")
    process = weft.run(plan([stage("generate", size=3000, duration="50ms"),
                             stage("tee", to=["a", "b"])],
                            branch("a", *slow), branch("b", stage("verify"), size="1MiB")))
    assert process.counters(0, 1)["bytes"] == process.counters(1, 2)["bytes"] == \
        process.counters(2, 1)["bytes"] > 0


@pytest.mark.threads
@pytest.mark.parametrize("keys, choose", [
    ({}, lambda number: number % 3),
    ({"by": "field", "offset": 1, "width": 1}, lambda number: number // 256 % 3),
    ({"by": "field", "width": 3}, lambda number: number % 3),
])
def test_balance_gives_each_message_to_one_branch_in_order(weft, tmp_path, keys, choose):
    weft.run(plan([READ, stage("balance", to=list("abc"), **keys)], *map(branch, "abc")))
    for index, name in enumerate("abc"):
        assert written(tmp_path, name) == [message for number, message in enumerate(MESSAGES)
                                           if choose(number) == index]


def test_a_message_without_the_field_goes_to_the_first_branch(weft, tmp_path):
    (tmp_path / "in").write_bytes(records([b"\1", b"\0\0\0\1"]))
    process = weft.run(plan([READ, stage("balance", to=list("ab"), by="field")],
                            *map(branch, "ab")))
    assert (written(tmp_path, "a"), process.counters(0, 1)["short_messages"]) == ([b"\1"], 1)


def test_one_branchs_failure_fails_the_source_and_leaves_nothing_that_looks_whole(weft, tmp_path):
    full = stage("write", path="/dev/full", format="records")
    process = weft.start(plan([stage("generate"), stage("tee", to=list("ab"))], branch("a"),
                              branch("b", full)))
    assert all("No space left" in each["error"] for each in process.expect(1).report["pipelines"])
    assert not (tmp_path / "a").exists()


@pytest.mark.threads
def test_a_full_branch_drops_if_told_to_and_the_far_end_hears_of_it(weft, tmp_path):
    slow = stage("limit", rate="1Mbit", burst=1), send()
    process = weft.run(plan([READ, stage("tee", to=list("ab"), on_full="drop")],
                            branch("a", size="16MiB"), branch("b", *slow),
                            [recv(), stage("write", path="b", format="records")], links=rings()))
    dropped = process.counters(0, 1)["drop_branch_full"]
    assert written(tmp_path, "a") == MESSAGES
    assert len(written(tmp_path, "b")) == len(MESSAGES) - dropped
    assert process.counters(3, 0)["upstream_drops"] == dropped > 0
    assert process.log.count(f"{dropped} messages were dropped") >= 2


def test_limit_passes_messages_longer_than_its_burst_and_holds_the_rate(weft):
    process = weft.run(plan([stage("generate", size=MIB, count=5),
                             stage("limit", rate="16 MiB/s", burst=KIB), stage("verify", count=5)]))
    assert process.counters(0, 2)["seconds"] >= 0.249


def test_senders_take_turns_at_a_limit(weft, tmp_path):
    source = [[stage("generate", size=size, count=200), send()] for size in (1000, 1001)]
    weft.run(plan(*source, [recv(peers=2), stage("limit", rate="8Mbit", burst=1),
                            stage("write", path="out", format="records")], links=rings()))
    sizes = [len(message) for message in written(tmp_path, "out")]
    assert sum(one != other for one, other in zip(sizes, sizes[1:])) > 20


@pytest.mark.threads
def test_receipts_come_through_every_stage_so_that_a_small_arena_keeps_moving(weft, tmp_path):
    second_hop = {**rings(), **rings("c", "d", 1)}
    weft.run(plan([READ, send(reconnect=True, arena="512KiB")],
                  [recv(), stage("limit", rate="10Gbit"), stage("balance", to=list("ab"))],
                  branch("a"), branch("b", send(link="c", to="198.18.1.2:7400", priority="high")),
                  [recv(link="d"), stage("write", path="b", format="records")], links=second_hop))
    assert (written(tmp_path, "a"), written(tmp_path, "b")) == (MESSAGES[::2], MESSAGES[1::2])


def test_what_a_killed_receiver_had_taken_but_not_written_is_sent_again(weft, tmp_path, port):
    def receiver(path):
        return weft.start(plan([recv(port=port, timeout="30s"),
                                stage("write", path=path, format="records")], links=SOCKETS))

    os.mkfifo(tmp_path / "stuck")
    first = receiver("stuck")
    sender = weft.start(plan([READ, send(to=f"127.0.0.1:{port}", reconnect=True, timeout="30s")],
                             links=SOCKETS))
    with (tmp_path / "stuck").open("rb") as pipe:
        early = pipe.read(100)
        first.popen.kill()
        early += pipe.read()
    first.popen.wait()
    receiver("out").expect(0)
    later = written(tmp_path, "out")
    resumed = len(MESSAGES) - len(later)
    assert later == MESSAGES[resumed:] and early.startswith(records(MESSAGES[:resumed]))
    assert sender.expect(0).counters(0, 1)["possible_repeats"] > 0


def test_a_restarted_receiver_continues_its_file(weft, tmp_path, port):
    file = plan([recv(port=port), stage("write", path="out", format="lines", append=True)],
                links=SOCKETS)
    first = weft.start(file)
    sender = weft.start(plan([stage("read", path="-", format="lines"),
                              send(to=f"127.0.0.1:{port}", reconnect=True)], links=SOCKETS),
                        stdin=subprocess.PIPE)
    sender.feed(b"one\n")
    wait_for_size(tmp_path / "out", 4)
    first.popen.kill()
    first.popen.wait()
    with (tmp_path / "out").open("ab") as out:
        out.write(b"tw")
    second = weft.start(file)
    sender.popen.communicate(b"two\n")
    sender.expect(0, "reconnected")
    second.expect(0)
    assert (tmp_path / "out").read_bytes() in (b"one\ntwo\n", b"one\none\ntwo\n")
    assert (tmp_path / "out.torn").read_bytes() == b"tw"


def test_a_file_is_replaced_and_then_continued_after_a_kill_in_mid_record(weft, tmp_path, port):
    messages = [bytes([number]) * 600 * KIB for number in range(30)]
    (tmp_path / "in").write_bytes(records(messages))
    (tmp_path / "out").write_bytes(b"stale")
    file = plan([recv(port=port), stage("write", path="out", format="records")], links=SOCKETS)
    sender = weft.start(plan([READ, stage("limit", rate="100Mbit"),
                              send(to=f"127.0.0.1:{port}", reconnect=True)], links=SOCKETS))
    first = weft.start(file)
    wait_for_size(tmp_path / "out", 2 * MIB)
    first.popen.kill()
    first.popen.wait()
    if (tmp_path / "out").stat().st_size % len(records(messages[:1])) == 0:
        with (tmp_path / "out").open("ab") as out:
            out.write(records(messages[:1])[:9])
    weft.run(file)
    sender.expect(0)
    assert list(dict.fromkeys(written(tmp_path, "out"))) == messages


def test_reconnect_gives_up_on_a_refusal_and_on_absence_in_time(weft):
    lines = stage("read", path="in", format="lines")
    weft.start(plan([lines, send(reconnect=True, reconnect_for="100ms")],
                    [recv(), stage("write", path="out")],
                    links=rings())).expect(1, "repeats would corrupt", "gave up after 100ms")
    weft.start(plan([READ, send(reconnect=True, reconnect_for="100ms", timeout="20ms")],
                    links=rings())).expect(1, "trying again", "gave up after 100ms with 3000")


def test_the_example_stage_runs_beside_wefts_own(build_dir, tmp_path):
    lines = [b"%d\n" % number for number in range(200000)]
    (tmp_path / "in").write_bytes(b"".join(lines))
    own = Weft(build_dir / "app/examples/custom-stage", tmp_path)
    own.run(plan([stage("read", path="in", format="lines"), stage("grep", text="7", invert=True),
                  stage("enqueue", fifo="f")], branch("f", stage("write", path="out"))))
    assert (tmp_path / "out").read_bytes() == b"".join(line for line in lines if b"7" not in line)
    own.start(plan([READ, stage("grep", txt="7"), stage("discard")])).expect(2, 'mean "text"')
