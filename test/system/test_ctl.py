"""weft-ctl and DPDK's telemetry, on running processes."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
from urllib.parse import unquote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import SOCKETS, plan, read, recv, rings, send, stage, wait_until

pytestmark = pytest.mark.usefixtures("place")

ODD_NAME = 'a "b" \\n\n\x1b[31m}é'


def slowed(links, **send_keys):
    """A sender that has more than a receiver behind a FIFO and a limit will take."""
    return plan(
        {"name": ODD_NAME, "lcore": 0, "stages": [
            stage("generate", size=1000, count=10 ** 9),
            send(mode="buffered", arena="1MiB", timeout="60s", **send_keys)]},
        {"name": "in", "lcore": 1, "stages": [
            recv(timeout="60s", port=int(send_keys.get("to", ":7400").split(":")[1])),
            stage("enqueue", fifo="queue")]},
        {"name": "slow", "lcore": 2, "stages": [
            stage("dequeue", fifo="queue"), stage("limit", rate="1Mbit"), stage("discard")]},
        links=links)


def await_stall(ctl):
    wait_until(lambda: any(row.get("held_by_credit_ns", 0) > 2e8 for row in ctl.rows("endpoints")),
               "the sender is held by credit")


@pytest.fixture
def stalled(weft, ctl, port):
    process = weft.start(slowed(SOCKETS, to=f"127.0.0.1:{port}"))
    await_stall(ctl)
    return process


@pytest.mark.threads
def test_a_slow_receiver_shows_in_every_view(ctl, stalled, port):
    pid = stalled.popen.pid
    assert [process["pid"] for process in ctl("list", "--json")] == [pid]
    assert ctl("list").splitlines()[1].split()[2:6] == ["2", "3", "2", "weft"]

    rows = {(row["kind"], row["name"]): row for row in ctl.rows("stats")}
    assert rows["link", "a"]["packets_sent"] > 0 < rows["stage", "in/recv"]["messages"]
    assert rows["stage", ODD_NAME + "/send"]["bytes"] > rows["stage", "slow/discard"]["bytes"]
    assert rows["fifo", "queue"]["used_bytes"] > rows["fifo", "queue"]["capacity_bytes"] / 2
    assert rows["worker", "0"]["arena_used_bytes"] > rows["worker", "0"]["arena_bytes"] / 2
    for key in ("worker", "0"), ("lcore", "2"):
        assert 0 < rows[key]["busy_ns"] < rows[key]["elapsed_ns"]

    sender, receiver = ctl.rows("endpoints")
    assert (sender["state"], sender["name"], receiver["port"]) == (
        "connected", f"127.0.0.1:{port}", port)
    assert sender["low_round_trip_ns"] > 0 < sender["low_window_bytes"]
    assert sender["low_unsent_bytes"] > 0 == receiver["held_by_credit_ns"]

    for peer, count in (f"127.0.0.1:{port}", 1), ("127.0.0.1", 2), ("127.0.0", 0):
        assert ctl("endpoints", "--peer", peer).count("connected") == count

    texts = ctl("stats", pid), ctl("endpoints"), ctl("top", "--interval", "0.1", "--count", "2")
    assert "    used_bytes" in texts[0] and "drop_corrupt" not in texts[0]
    assert "drop_corrupt" in ctl("stats", "--all")
    assert f"with 127.0.0.1:{port}" in texts[1] and "application:100% credit:0%" in texts[1]
    assert texts[2].count("MOSTLY HELD BY") == 2 and " credit " in texts[2]
    assert "\x1b" not in "".join(texts)


def test_endpoints_show_what_congestion_control_has_measured(ctl, stalled):
    wait_until(lambda: ctl.rows("endpoints")[0]["low_rate_bits_per_second"], "it has a rate")
    sender, receiver = ctl.rows("endpoints")
    assert sender["low_congestion_state"] in (1, 2, 3) and receiver["low_congestion_state"] == 0
    assert 0 < sender["low_least_round_trip_ns"] < 10 ** 9 and sender["path_changes"] == 0

    text = ctl("endpoints")
    assert text.count(" path-changes:0 silent:") == 2
    assert sender["silent_ns"] < 5 * 10 ** 9
    assert re.search(r"low  state:(starting|steady|competing) rate:[1-9][\d.]*[kMG]?b/s "
                     r"rtt:\S+s least-rtt:[1-9]\S*s window:", text)
    assert re.search(r"low  state:idle rate:0b/s rtt:\S+ least-rtt:none window:0B", text)

    families = {family.name.removeprefix("weft_endpoint_"): family
                for family in text_string_to_metric_families(ctl("metrics", "--endpoints"))}
    assert families["path_changes"].type == "counter"
    for name, least, most in [("low_least_round_trip_seconds", 1e-7, 1),
                              ("low_rate_bits_per_second", 1e3, 1e12),
                              ("low_congestion_state", 1, 3)]:
        assert families[name].type == "gauge"
        assert least <= families[name].samples[0].value <= most
    assert "high_unread_bytes" in families  # the last counter, which a full row would lose


def test_an_absent_peer_is_named_with_its_backlog(ctl, loopback):
    sender = loopback.send(read("lines"), reconnect=True, arena="4MiB")
    sender.feed((b"x" * 1019 + b"\n") * 1024)

    def peer():
        return next((row for row in ctl.rows("stats") if row["kind"] == "peer"), {})

    wait_until(lambda: peer().get("backlog_messages") == 1024, "the lines are in the backlog")
    screen = ctl("top", "--interval", "0.1", "--count", "1")
    assert re.search(f"peer +{loopback.to} +absent for .*, backlog 1.0MiB in 1024 messages, "
                     "arena 25%", screen)
    assert "the peer, which has not answered" in screen and "application" not in screen
    gauge, = (family for family in text_string_to_metric_families(ctl("metrics"))
              if family.name == "weft_peer_backlog_bytes")
    assert (gauge.type, gauge.samples[0].value) == ("gauge", 1 << 20)
    loopback.receive(stage("discard"))
    wait_until(lambda: peer()["backlog_bytes"] == peer()["absent_ns"] == 0, "it has delivered")


def test_metrics_parse_and_names_stay_text(ctl, stalled):
    families = {family.name: family
                for family in text_string_to_metric_families(ctl("metrics", "--endpoints"))}
    assert ODD_NAME + "/send" in [sample.labels["name"]
                                  for sample in families["weft_stage_messages"].samples]
    held = families["weft_endpoint_held_by_credit_seconds"]
    assert held.type == "counter" and 0.2 < held.samples[0].value < 300
    assert families["weft_fifo_used_bytes"].type == "gauge"
    series = [(sample.name, *sample.labels.values())
              for family in families.values() for sample in family.samples]
    assert len(set(series)) == len(series) and "weft_endpoint" not in ctl("metrics")


def test_a_stopped_process_is_down_under_the_same_labels(ctl, stalled):
    series = f'weft_process_up{{pid="{stalled.popen.pid}"}}'
    assert f"{series} 1\n" in ctl("metrics")
    stalled.popen.send_signal(signal.SIGSTOP)
    wait_until(lambda: stalled.status_field("State") == "T", "it has stopped")
    assert f"{series} 0\n" in ctl("metrics")


def test_top_redraws_a_terminal(build_dir, stalled):
    ours, theirs = pty.openpty()
    subprocess.run([build_dir / "app/ctl/weft-ctl", "top", "--interval", "0.01", "--count", "2"],
                   stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", 0) as terminal:
        assert terminal.read(4096).startswith(b"\x1b[H\x1b[Jprocess ")


def test_the_socket_is_private_outlives_rude_clients_and_is_cleared_away(
        weft, ctl, stalled, place):
    path, = place.glob("*.sock")
    assert path.stat().st_mode & 0o777 == 0o600
    for request in b"", b"\xff" * 1000, b"stats", b"endpoints 99999999999999999999999":
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(path))
            client.sendall(request)
    assert len(ctl.rows("endpoints")) == 2
    stalled.popen.send_signal(signal.SIGKILL)
    stalled.popen.wait()
    assert ctl("list", "--json") == []
    assert "is not among" in ctl("stats", stalled.popen.pid, status=1)
    weft.run(plan([stage("generate", count=1), stage("discard")]))
    assert list(place.iterdir()) == []


def test_a_place_that_others_can_write_is_refused_and_the_job_still_runs(weft, place):
    place.chmod(0o777)
    weft.start(plan([stage("generate", count=1), stage("discard")])).expect(
        0, "weft-ctl will not see", "only this user")


def test_dpdk_telemetry_has_the_same_rows(weft, ctl):
    process = weft.start(slowed(rings()))
    await_stall(ctl)

    def pages(command, cursor=0):
        output = subprocess.check_output(
            ["/usr/bin/python3", "/usr/bin/dpdk-telemetry.py", "-f", f"weft-{process.popen.pid}"],
            input=f"{command},{cursor}\n", encoding="utf-8")
        page = json.loads(output)[command]
        cursor = page.pop("next", 0)
        return [*page.values(), *(pages(command, cursor) if cursor else [])]

    for topic in "stats", "endpoints":
        rows, ours = pages(f"/weft/{topic}"), ctl.rows(topic)
        assert [unquote(row["name"]) for row in rows] == [row["name"] for row in ours]
        assert [{*row, "totals", "levels"} for row in rows] == [{*row} for row in ours]
    assert rows[0]["held_by_credit_ns"] > 0


@pytest.mark.parametrize("arguments, words", [
    ([], "expected a command"), (["stat"], "unknown command"), (["stats", "x"], "a process id"),
    (["metrics", "--json"], "has no --json"), (["top", "--interval", "0"], "from 0.01"),
    (["list", "1"], "usage"), (["--nonsense"], "nonsense")])
def test_bad_usage_is_named(ctl, arguments, words):
    assert words in ctl(*arguments, status=2)
