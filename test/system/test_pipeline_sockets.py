"""weft on loopback sockets: no EAL, many lcores, and idleness."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    CONFIG, MIB, SOCKETS, digest, plan, random_bytes, recv, rings, send, stage, wait_for_size,
    wait_until,
)

DATA = random_bytes(2 * MIB + 17)
ENQUEUE, DEQUEUE = stage("enqueue", fifo="f"), stage("dequeue", fifo="f", size="16KiB")
SENDER, RECEIVER = CONFIG / "send.json", CONFIG / "recv.json"


@pytest.fixture(autouse=True)
def input_file(tmp_path):
    (tmp_path / "in").write_bytes(DATA)


def udp_sockets_of(process):
    """The local port of each."""
    assert process.popen.poll() is None, process.log
    names = set()
    for descriptor in Path(f"/proc/{process.popen.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.add(os.readlink(descriptor))
    rows = [line.split() for table in Path("/proc/net").glob("udp*")
            for line in table.read_text().splitlines()[1:]]
    return [int(row[1][-4:], 16) for row in rows if f"socket:[{row[9]}]" in names]


def ends(driver, port):
    """Links, a send and a recv for one process."""
    if driver == "ring":
        return rings(), send(), recv()
    return SOCKETS, send(to=f"127.0.0.1:{port}"), recv(port=port)


def on(lcores, *stages):
    return {"lcore": lcores, "stages": list(stages)}


def assert_copied(directory):
    assert digest((directory / "out").read_bytes()) == digest(DATA)


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "localhost"])
def test_a_file_crosses_to_an_address_or_a_name(weft, tmp_path, port, host):
    address = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_DGRAM)[0][4][0]
    receiver = weft.start(RECEIVER, settings={"out": "out", "address": address, "port": port})
    weft.run(SENDER, settings={"in": "in", "to": f"{host}:{port}"})
    assert_copied(tmp_path)
    receiver.expect(0)


def test_a_closed_port_is_reported_as_refused_once_the_timeout_has_passed(weft, port):
    run = weft.start(SENDER, settings={"in": "in", "to": f"127.0.0.1:{port}", "timeout": "500ms"})
    run.expect(1, f"127.0.0.1:{port}", "refused")
    assert run.report["seconds"] > 0.49


def test_a_receiver_may_start_after_its_sender(weft, tmp_path, port):
    sender = weft.start(SENDER, settings={"in": "in", "to": f"127.0.0.1:{port}", "timeout": "20s"})
    wait_until(lambda: udp_sockets_of(sender), "the sender is connecting")
    time.sleep(0.1)  # For several of its connects to be refused.
    weft.run(RECEIVER, settings={"out": "out", "port": port})
    sender.expect(0)
    assert_copied(tmp_path)


def test_a_port_that_is_taken_is_an_error_that_touches_no_output(weft, tmp_path, port):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as owner:
        owner.bind(("127.0.0.1", port))
        weft.start(RECEIVER, settings={"out": "out", "port": port}).expect(1, str(port), "in use")
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("eal", [[], ["--no-huge"]])
def test_sockets_start_an_eal_only_for_the_users_options(weft, port, eal):
    run = weft.start(RECEIVER, settings={"port": port}, eal=eal)
    wait_until(lambda: port in udp_sockets_of(run), "it listens")
    threads = [path.read_text() for path in Path(f"/proc/{run.popen.pid}/task").glob("*/comm")]
    assert any("intr" in name for name in threads) == bool(eal), threads
    run.popen.send_signal(signal.SIGTERM)
    run.expect(0)


def test_an_ordinary_user_moves_a_file_between_two_lcores(ordinary_weft, port):
    (ordinary_weft.directory / "in").write_bytes(DATA)
    links, sender, receiver = ends("socket", port)
    ordinary_weft.run(plan(on(3, stage("read", path="in"), sender),
                           on(9, receiver, stage("write", path="out")), links=links))
    assert_copied(ordinary_weft.directory)
    assert (ordinary_weft.directory / "out").stat().st_uid != 0


@pytest.mark.threads
@pytest.mark.parametrize("driver", ["socket", "ring"])
def test_copies_on_four_lcores_share_a_link_and_a_port(weft, port, driver):
    links, sender, receiver = ends(driver, port)
    lcores = [0, 1, 2, 3]
    run = weft.run(plan(on(lcores, stage("generate", size=3000, count=200), sender),
                        on(lcores, stage("generate", size=10, count=200), sender),
                        on(lcores, {**receiver, "peers": 8}, ENQUEUE),
                        [DEQUEUE, stage("verify", count=200)], links=links))
    assert sum(run.counters(copy, 0)["senders"] for copy in range(8, 12)) == 8
    assert run.counters(12, 1)["bytes"] == 4 * 200 * 3010
    assert [worker["lcore"] for worker in run.report["workers"]] == lcores


@pytest.mark.threads
def test_copies_that_await_one_peer_may_fill_one_file(weft, tmp_path, port):
    links, sender, receiver = ends("socket", port)
    weft.run(plan([stage("read", path="in"), sender], on([0, 1, 2], receiver, ENQUEUE),
                  [DEQUEUE, stage("write", path="out")], links=links))
    assert_copied(tmp_path)


def test_copies_take_exactly_as_many_senders_as_peers_says(weft, port):
    links, sender, receiver = ends("socket", port)
    receiving = weft.start(plan(on([0, 1, 2], {**receiver, "peers": 5}, stage("verify", count=9)),
                                links=links))
    wait_until(lambda: port in udp_sockets_of(receiving), "it listens")
    senders = [[stage("generate", count=9), {**sender, "timeout": "2s"}]] * 12
    sending = weft.start(plan(*senders, links=links)).expect(1)
    receiving.expect(0)
    assert sum(receiving.counters(copy, 0)["senders"] for copy in range(3)) == 5
    assert sum(pipeline["error"] is None for pipeline in sending.report["pipelines"]) == 5


def test_every_copy_gives_up_when_one_has_a_failed_sender(weft, port):
    links, sender, receiver = ends("socket", port)
    receiving = weft.start(plan(on([0, 1, 2], {**receiver, "peers": 2}, stage("verify")),
                                links=links))
    weft.start(SENDER, settings={"in": "in", "to": sender["to"]}).expect(1, "damaged")
    receiving.expect(1)


def test_a_receiver_knows_a_sender_of_its_own_file_by_name(weft, port):
    lossy = {**SOCKETS["b"], "impair": {"loss": 1}}
    weft.start(plan([stage("generate"), send(to=f"localhost:{port}", timeout="200ms")],
                    on([0, 1], recv(port=port), stage("discard")),
                    links={"a": lossy, "b": SOCKETS["b"]})).expect(1, "gave up waiting")


def test_idle_and_stalled_runs_sleep_and_wake_again(weft, tmp_path, port, sanitized):
    def relay(driver, target):
        links, sender, receiver = ends(driver, port)
        return plan([stage("read", path="-"), sender], [receiver, ENQUEUE],
                    on(2, DEQUEUE, stage("write", path=target)), links=links)

    idle = {driver: weft.start(relay(driver, driver), stdin=subprocess.PIPE)
            for driver in ("socket", "ring")}
    stalled = weft.start(plan(on(0, stage("generate", size=4096, count=4096), ENQUEUE),
                              on(1, DEQUEUE, stage("write", path="-"))), stdout=subprocess.PIPE)
    runs = {**idle, "stalled": stalled}
    for driver, run in idle.items():
        run.feed(b"before")
        wait_for_size(tmp_path / f"{driver}.partial", 6)
    stalled.popen.stdout.read(1)

    def busiest_share():
        start, before = time.monotonic(), [run.cpu_seconds() for run in runs.values()]
        time.sleep(1)
        used = [run.cpu_seconds() - seconds for run, seconds in zip(runs.values(), before)]
        return max(used) / (time.monotonic() - start)

    # A loop that spun would use far more in every second, and noise can only add.
    assert any(busiest_share() < (0.1 if sanitized else 0.05) for _ in range(20))

    for driver, run in idle.items():
        run.feed(b", after")
        run.popen.stdin.close()
        run.expect(0)
        assert (tmp_path / driver).read_bytes() == b"before, after"
    assert len(stalled.popen.stdout.read()) == 16 * MIB - 1
    stalled.expect(0)


def test_a_busy_polling_run_keeps_its_cpu(weft):
    run = weft.start({**plan([stage("read", path="-"), stage("discard")]), "busy_poll": True},
                     stdin=subprocess.PIPE)
    run.wait_until_running()
    start = run.cpu_seconds()
    wait_until(lambda: run.cpu_seconds() - start > 0.2, "it has spun for a while")
    run.popen.stdin.close()
    run.expect(0)
