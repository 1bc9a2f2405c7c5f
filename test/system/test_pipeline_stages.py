"""Each stage and send mode, in one process."""

import shutil

import pytest

from harness import (
    CONFIG, FAULTS, MIB, ROOT, digest, plan, random_bytes, recv, rings, send, stage,
)

DATA = random_bytes(3 * MIB + 17)
READ, WRITE = stage("read", path="in"), stage("write", path="out")
ENQUEUE, DEQUEUE = stage("enqueue", fifo="f"), stage("dequeue", fifo="f", size="16KiB")
TWO_HOPS = {**rings(impair=FAULTS), **rings("c", "d", subnet=1, impair=FAULTS)}
SEND_ON = send(link="c", to="198.18.1.2:7400")


@pytest.fixture(autouse=True)
def input_file(tmp_path):
    (tmp_path / "in").write_bytes(DATA)


def assert_copied(directory):
    assert digest((directory / "out").read_bytes()) == digest(DATA)
    assert not list(directory.glob("*.partial*"))


def test_the_documented_example_runs_as_written(weft, tmp_path):
    example = ROOT / "test/system/data/example.json"
    assert example.read_text() in (ROOT / "doc/pipelines.md").read_text()
    (tmp_path / "README.md").write_bytes(DATA)
    weft.run(example)
    assert digest((tmp_path / "copy.md").read_bytes()) == digest(DATA)


def test_the_demo_repairs_every_kind_of_fault_and_says_so(weft, tmp_path):
    data = DATA * 8
    (tmp_path / "in").write_bytes(data)
    run = weft.start(CONFIG / "demo.json", settings={"in": "in", "out": "out"})
    run.expect(0, f"{len(data)} bytes in", "bit/s", "link a: impairment lost")
    assert digest((tmp_path / "out").read_bytes()) == digest(data)
    for fault in "lost", "reordered", "duplicated", "corrupted":
        assert run.report["links"]["a"][f"impair_{fault}"] > 0
    assert run.report["links"]["b"]["impair_lost"] > 0
    retransmissions = run.report["workers"][0]["retransmissions"]
    assert retransmissions > 0 and f"lcore 0: {retransmissions} retransmissions" in run.log


def test_the_generate_example_ends_after_its_duration(weft):
    run = weft.run(CONFIG / "generate-verify.json", settings={"duration": "100ms"})
    assert run.counters(0, 0)["messages"] == run.counters(1, 1)["messages"] > 0


@pytest.mark.parametrize("mode", ["copy", "buffered", "direct"])
def test_a_file_crosses_a_faulty_link_in_each_mode(weft, tmp_path, mode):
    keys = {"arena": "100KiB"} if mode == "buffered" else {}
    run = weft.run(plan([{**READ, "size": 5000}, send(mode=mode, **keys)], [recv(), WRITE],
                        links=rings(impair=FAULTS)))
    assert_copied(tmp_path)
    sent = run.counters(0, 1)
    assert sent["direct_messages"] == (sent["messages"] if mode == "direct" else 0)


@pytest.mark.parametrize("mode", ["copy", "buffered", "direct"])
@pytest.mark.parametrize("size, count", [(0, 5000), (64, 50000), (1500, 2000), (MIB, 5)])
def test_generated_messages_verify_in_each_mode(weft, mode, size, count):
    run = weft.run(plan([stage("generate", size=size, count=count), send(mode=mode)],
                        [recv(), stage("verify", size=size, count=count)],
                        links=rings(impair=FAULTS)))
    assert run.counters(1, 1)["bytes"] == size * count


def test_the_longest_message_gets_an_arena_that_holds_it(weft):
    weft.run(plan([stage("generate", size="64MiB", count=2), send(mode="buffered")],
                  [recv(), stage("verify", size="64MiB", count=2)], links=rings()))


def test_senders_of_both_priorities_share_a_link_and_are_verified_apart(weft):
    run = weft.run(plan([stage("generate", size=9000, count=500), send()],
                        [stage("generate", size=10, count=500), send(priority="high")],
                        [recv(peers=2), stage("verify", count=500)], links=rings(impair=FAULTS)))
    assert run.counters(2, 0)["senders"] == 2
    assert run.report["pipelines"][0]["lcore"] == run.report["pipelines"][1]["lcore"]


@pytest.mark.parametrize("eal", [["-l", "0"], ["--lcores", "5@0,9@0"]])
def test_unplaced_pipelines_take_the_lcores_that_the_user_gives(weft, tmp_path, eal):
    run = weft.run(plan([READ, send()], [recv(), WRITE], links=rings()), eal=eal)
    assert_copied(tmp_path)
    lcores = [pipeline["lcore"] for pipeline in run.report["pipelines"]]
    assert lcores == ([0, 0] if eal[0] == "-l" else [5, 9])


@pytest.mark.parametrize("source, sink, phrase", [
    (READ, stage("verify"), "message 0 is out of sequence or damaged"),
    (stage("generate", count=9), stage("verify", count=10), "9 messages came, not 10"),
    (stage("generate", count=9), stage("verify", size=65), "message 0 has 64 bytes, not 65"),
])
def test_the_sender_hears_what_verify_found(weft, source, sink, phrase):
    run = weft.start(plan([source, send()], [recv(), sink], links=rings())).expect(1)
    assert phrase in run.report["pipelines"][0]["error"]
    assert run.counters(1, 1)["errors"] == 1


def test_verify_in_the_middle_keeps_bad_data_from_the_output(weft, tmp_path):
    weft.start(plan([READ, stage("verify"), WRITE])).expect(1, "out is incomplete")
    assert not (tmp_path / "out").exists()


def test_replies_go_to_the_stages_after_send(weft, tmp_path):
    weft.run(plan([READ, send(), WRITE], [recv(), stage("reply")], links=rings(impair=FAULTS)))
    assert_copied(tmp_path)


def test_replies_that_nothing_reads_are_counted(weft):
    run = weft.run(plan([stage("generate", size=3000, count=2000), send()],
                        [recv(), stage("verify"), stage("reply")], links=rings(impair=FAULTS)))
    assert run.counters(0, 1)["discarded_replies"] == 2000


def test_a_sender_that_cannot_store_its_replies_fails_both_sides(weft):
    run = weft.start(plan([READ, send(), stage("write", path="/dev/full")],
                          [recv(), stage("reply")], links=rings())).expect(1)
    assert "No space left on device" in run.report["pipelines"][1]["error"]


def test_long_messages_of_several_producers_pass_a_small_fifo_unmixed(weft):
    run = weft.run(plan(
        {"lcore": [0, 1], "stages": [stage("generate", size=100001, count=40), ENQUEUE]},
        [stage("generate", size=77, count=40), ENQUEUE],
        [stage("generate", size=0, count=40), ENQUEUE],
        [DEQUEUE, stage("verify", count=40), send()],
        [recv(peers=4), stage("verify", count=40)], links=rings()))
    assert run.counters(5, 1)["bytes"] == 40 * (2 * 100001 + 77)


def test_discard_counts_what_it_takes(weft):
    run = weft.run(plan([stage("generate", size="1KiB", count="1e3"), stage("discard")]))
    assert (run.counters(0, 1)["messages"], run.counters(0, 1)["bytes"]) == (1000, 1024000)


def relay(source, sink, **keys):
    return plan([source, send(**keys)], [recv(), ENQUEUE], [DEQUEUE, {**SEND_ON, **keys}],
                [recv(link="d"), sink], links=TWO_HOPS)


def test_a_file_crosses_a_relay(weft, tmp_path):
    weft.run(relay(READ, WRITE))
    assert_copied(tmp_path)


def test_a_failure_after_the_last_byte_travels_back_through_a_relay(weft):
    run = weft.start(relay(stage("generate", count=1), stage("write", path="/dev/full"))).expect(1)
    for pipeline in run.report["pipelines"]:
        assert "cannot write /dev/full: No space left on device" in pipeline["error"]


def test_a_failure_travels_forward_through_a_relay(weft, tmp_path):
    # It passes for a regular file, and its first byte cannot be read.
    run = weft.start(relay(stage("read", path="/proc/self/mem"), WRITE, timeout="2s")).expect(1)
    assert all(pipeline["error"] for pipeline in run.report["pipelines"])
    assert "cannot read /proc/self/mem" in run.report["pipelines"][0]["error"]
    assert not (tmp_path / "out").exists()


def test_a_message_too_long_for_the_arena_is_an_error_and_not_a_hang(weft):
    weft.start(plan([stage("generate", size="8KiB", count=1), send()],
                    [recv(), {**SEND_ON, "arena": "4KiB"}], [recv(link="d"), stage("discard")],
                    links=TWO_HOPS)).expect(1, "8192 bytes does not fit the arena of 4KiB")


def test_a_receiver_does_not_wait_for_a_sender_that_could_not_connect(weft, tmp_path):
    run = weft.start(plan([READ, send(timeout="200ms")], [recv(), WRITE],
                          links=rings(impair={"loss": 1})))
    run.expect(1, "198.18.0.2:7400", "gave up waiting for senders")
    assert not list(tmp_path.glob("out*"))


def test_a_receiver_beyond_a_relay_does_not_wait_for_a_sender_that_was_refused(weft):
    file = relay(READ, WRITE)
    file["pipelines"][0]["stages"][1].update(to="198.18.0.2:7401", timeout="200ms")
    assert "gave up waiting" in weft.start(file).expect(1).report["pipelines"][3]["error"]


def test_a_failed_pipeline_leaves_the_others_to_drain(weft, tmp_path):
    run = weft.start(plan([stage("generate"), stage("write", path="/dev/full")], [READ, WRITE]))
    run.expect(1, "No space left on device")
    assert_copied(tmp_path)


def test_a_broken_sink_ends_an_endless_receiver_behind_a_fifo(weft):
    weft.start(plan([stage("generate"), send()], [recv(peers=None), ENQUEUE],
                    [DEQUEUE, stage("write", path="/dev/full")], links=rings())).expect(1)


def test_an_ordinary_user_can_run_the_demo(ordinary_weft):
    home = ordinary_weft.directory
    shutil.copy(CONFIG / "demo.json", home)
    (home / "in").write_bytes(DATA)
    ordinary_weft.run(home / "demo.json", settings={"in": "in", "out": "out"})
    assert_copied(home)
    assert (home / "out").stat().st_uid != 0
