"""weft-perf's behaviour and output. Nothing here depends on how fast it runs."""

import csv
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

DEADLINE_S = 120
SETTINGS = {"link", "mode", "size", "window", "endpoints", "send", "loss", "time"}
ROUND_TRIPS = ["rtt_p50_ns", "rtt_p99_ns", "rtt_p999_ns"]


@pytest.fixture
def start(build_dir):
    """Starts weft-perf with a command line that is split at spaces."""
    processes = []

    def start(arguments, prefix=(), **options):
        options.setdefault("stdout", subprocess.PIPE)
        command = [*prefix, build_dir / "app/perf/weft-perf", *arguments.split()]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finish(process):
    output, complaints = process.communicate(timeout=DEADLINE_S)
    return process.returncode, output, complaints


def check_figures(figures, mode, size):
    assert figures["errors"] == 0
    assert figures["msgs_per_s"] > 0
    assert figures["gbit_per_s"] == pytest.approx(figures["msgs_per_s"] * size * 8 / 1e9)
    if mode != "stream":
        assert 0 < figures["rtt_p50_ns"] <= figures["rtt_p99_ns"] <= figures["rtt_p999_ns"]


def report_of(process):
    status, output, complaints = finish(process)
    assert (status, complaints) == (0, "")
    report = json.loads(output)
    check_figures(report, report["mode"], report["size"])
    if "raw" in report:
        check_figures(report["raw"], report["mode"], report["size"])
        assert report["ratio"] > 0
    return report


@pytest.fixture
def measure(start):
    """Runs briefly, checks that all went well, and returns the report."""
    return lambda arguments: report_of(start(f"{arguments} --time 0.04 --json"))


def wait_for(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def read_proc(path):
    try:
        return Path("/proc", path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_running(pid):
    return read_proc(f"{pid}/stat").rpartition(") ")[2][:1] not in ("", "Z", "X")


def joined_ends(process):
    """The server's and the client's process ids, once memif has joined them."""
    def ends():
        pids = read_proc(f"{process.pid}/task/{process.pid}/children").split()
        joined = len(pids) == 2 and all("memif_region" in read_proc(f"{p}/maps") for p in pids)
        assert process.poll() is None, process.stderr.read()
        return joined and dict(zip(["server", "client"], map(int, pids)))

    return wait_for(ends)


@pytest.mark.parametrize("mode", ["pingpong", "rpc", "stream"])
@pytest.mark.parametrize("link", ["ring", "memif", "socket"])
def test_each_mode_reports_the_documented_keys(measure, link, mode):
    report = measure(f"--link {link} --mode {mode} --raw")
    figures = {"msgs_per_s", "gbit_per_s", "errors", *(ROUND_TRIPS if mode != "stream" else [])}
    assert set(report) == SETTINGS | figures | {"retransmissions", "raw", "ratio"}
    assert set(report["raw"]) == figures
    assert {key: report[key] for key in SETTINGS - {"time"}} == {
        "link": link, "mode": mode, "size": 64, "endpoints": 1, "send": "direct", "loss": 0,
        "window": {"pingpong": 1, "rpc": 32, "stream": None}[mode],
    }
    assert 0.03 < report["time"] < DEADLINE_S


def test_comparisons_appear_only_when_asked_for(measure):
    report = measure("--link ring --mode stream")
    assert not {"raw", "ratio", "loss_ratio", "scaling_ratio"} & set(report)


@pytest.mark.parametrize("link, mode, text, size", [
    ("memif", "rpc", "0", 0),
    ("ring", "stream", "0", 0),
    ("ring", "pingpong", "1B", 1),
    ("ring", "stream", "1KiB", 1024),
    ("memif", "rpc", "1.4kB", 1400),
    ("ring", "rpc", "1472", 1472),
    ("memif", "stream", "1514", 1514),
    ("memif", "pingpong", "1515", 1515),
    ("ring", "rpc", "64KiB", 65536),
    ("memif", "stream", "1MiB", 1 << 20),
    ("socket", "rpc", "0", 0),
    ("socket", "stream", "1472", 1472),
    ("socket", "rpc", "1473", 1473),
    ("socket", "pingpong", "64768", 64768),
    ("socket", "stream", "9MiB", 9 << 20),
    ("ring", "pingpong", "65MiB", 65 << 20),
])
def test_messages_of_any_size_arrive_intact(measure, link, mode, text, size):
    assert measure(f"--link {link} --mode {mode} --size {text} --raw")["size"] == size


@pytest.mark.parametrize("send", ["copy", "buffered"])
@pytest.mark.parametrize("work", ["stream --size 0", "stream --size 1MiB", "rpc --size 100"])
def test_each_send_mode_delivers(measure, send, work):
    assert measure(f"--link ring --send {send} --mode {work}")["send"] == send


@pytest.mark.parametrize("work, endpoints", [
    ("rpc --window 1", 2000),
    ("rpc --window 3 --size 5000", 7),
    ("stream", 100),
    ("stream --window 2 --send copy --size 64KiB", 5),
])
def test_endpoints_keep_their_own_sequences(measure, work, endpoints):
    report = measure(f"--link memif --raw --endpoints {endpoints} --mode {work}")
    assert report["endpoints"] == endpoints


@pytest.mark.parametrize("link", ["ring", "memif", "socket"])
def test_loss_is_repaired_and_spares_raw(measure, link):
    # Even a single message of this size is sure to lose packets.
    report = measure(f"--link {link} --mode stream --size 1MiB --loss 5% --raw")
    assert report["loss"] == 0.05
    assert report["retransmissions"] > 0
    assert report["loss_ratio"] > 0


def test_raw_udp_loses_nothing_of_a_window_that_no_socket_holds(measure):
    assert measure("--link socket --mode rpc --size 1KiB --window 20000 --raw")["window"] == 20000


@pytest.mark.parametrize("workers, work", [
    (1, "rpc --endpoints 5"), (2, "pingpong"), (2, "stream --size 1MiB"), (3, "stream"),
])
def test_workers_are_compared_with_one_of_them(measure, workers, work):
    report = measure(f"--link ring --workers {workers} --mode {work}")
    check_figures(report["one_worker"], report["mode"], report["size"])
    assert report["workers"] == workers
    # There is one round, so the ratio is that of the rates.
    rates = report["msgs_per_s"] / report["one_worker"]["msgs_per_s"]
    assert report["scaling_ratio"] == pytest.approx(rates)


@pytest.mark.parametrize("link, work", [
    ("memif", "rpc --reverse --raw"), ("socket", "stream --reverse --raw"),
    ("ring", "stream --bidir --raw --size 5000"), ("ring", "rpc --priority high --send copy"),
])
def test_each_direction_and_priority_delivers_on_one_host(measure, link, work):
    report = measure(f"--link {link} --burst 3 --mode {work}")
    assert report["burst"] == 3
    assert report.get("direction") or report["priority"] == "high"


def test_sweep_is_one_object_with_a_report_for_each_size(start):
    status, output, _ = finish(start("--link socket --mode rpc --size 1:2,2KiB --raw -t 10ms -J"))
    sweep = json.loads(output)["sweep"]
    assert (status, [report["size"] for report in sweep]) == (0, [1, 2, 2048])
    for report in sweep:
        check_figures(report, "rpc", report["size"])
        check_figures(report["raw"], "rpc", report["size"])


def test_csv_has_a_row_for_each_size(start):
    status, output, _ = finish(start("--link ring --mode stream --size 8,16 --raw -t 10ms --csv"))
    rows = list(csv.DictReader(output.splitlines()))
    assert status == 0
    assert [(row["size"], row["window"], row["raw_errors"]) for row in rows] == [
        ("8", "", "0"), ("16", "", "0")]
    assert all(float(row["msgs_per_s"]) > 0 and float(row["ratio"]) > 0 for row in rows)


def test_sockets_need_no_eal_and_runs_find_their_own_ports(start):
    runs = [start("--link socket --mode stream --raw --time 0.3 --json") for _ in range(2)]
    while any(run.poll() is None for run in runs):
        for pid in read_proc(f"{runs[0].pid}/task/{runs[0].pid}/children").split():
            assert "librte_net_memif" not in read_proc(f"{pid}/maps"), "an EAL loaded its drivers"
        time.sleep(0.02)
    assert [report_of(run)["link"] for run in runs] == ["socket"] * 2


def test_connections_last_through_many_rounds_of_slices(start):
    report = report_of(start("--link memif --mode rpc --loss 0.02 --raw --time 0.9 --json"))
    assert report["loss_ratio"] > 0


def test_table_has_a_row_for_each_kind_of_slice(start):
    status, output, _ = finish(start("--link ring --mode pingpong --raw --loss 0.01 --time 30ms"))
    assert status == 0
    lines = output.splitlines()
    assert lines[2].split()[0] == "p50"
    assert [line[:14].strip() for line in lines[3:6]] == ["Weft", "Weft, no loss", "raw"]
    assert "Weft over raw" in lines[-2] and "lossy over loss-free" in lines[-1]


def test_runs_at_the_same_time_do_not_meet_and_leave_nothing(start, tmp_path):
    arguments = "--link memif --mode stream --time 0.3 --json --size"
    runs = {size: start(f"{arguments} {size}", cwd=tmp_path) for size in (100, 200)}
    for size, process in runs.items():
        assert report_of(process)["size"] == size
        assert f"weft-perf-{process.pid}-" not in read_proc("net/unix")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", ["ring", "memif", "socket"])
def test_eal_options_choose_the_lcores(measure, link):
    cpus = sorted(os.sched_getaffinity(0))
    measure(f"--lcores 4@{cpus[-1]},6@{cpus[0]} -- --link {link} --mode stream")


@pytest.mark.parametrize("victim", ["server", "client"])
def test_killed_end_fails_the_run_and_takes_the_other_with_it(start, victim):
    process = start("--link memif --mode stream --raw --time 100 --json")
    ends = joined_ends(process)
    os.kill(ends[victim], signal.SIGKILL)
    status, output, complaints = finish(process)
    assert (status, output) == (1, "")
    assert f"the {victim} was ended by signal 9" in complaints
    assert not any(map(is_running, ends.values()))


def test_ends_do_not_outlive_a_killed_parent(start):
    process = start("--link memif --mode pingpong --time 1000")
    ends = joined_ends(process)
    process.kill()
    try:
        wait_for(lambda: not any(map(is_running, ends.values())))
    finally:
        for pid in filter(is_running, ends.values()):
            os.kill(pid, signal.SIGKILL)


def test_result_that_cannot_be_written_is_a_failure(start):
    with open("/dev/full", "w") as full:
        status, _, complaints = finish(start("--link ring --mode rpc --time 0.01", stdout=full))
    assert status == 1
    assert "No space left" in complaints


@pytest.mark.parametrize("arguments, cause", [
    ("", "--link is required: ring, memif, socket or shm"),
    ("--link ring", "--mode is required: pingpong, rpc or stream"),
    ("--link wire --mode rpc", "not 'wire'"),
    ("--link ring --mode", "--mode needs a value"),
    ("--link ring --mode rpc extra", "unexpected argument 'extra'"),
    ("-l 0,1 --link ring --mode rpc", "EAL options end with --"),
    ("--link memif --mode rpc --workers 2", "--workers needs --link ring"),
    ("--link ring --mode pingpong --window 2", "use --mode rpc"),
    ("--listen --connect 127.0.0.1", "exclude each other"),
    ("--listen --size 100", "--size is for the client"),
    ("--listen 127.0.0.1:70000", "expected a port"),
    ("--listen 127.0.0.1:0 --workers 2", "a port other than 0"),
    ("--listen 127.0.0.1 --address 127.0.0.2", "different addresses"),
    ("--listen 300.0.0.1", "--listen: "),
    ("--listen --device net_memif0", "--device needs an --address"),
    ("--listen --key-file /dev/null", "--key-file: "),
    ("--connect :7420", "expected a host"),
    ("--connect 127.0.0.1 --gateway 127.0.0.2", "--gateway needs --device"),
    ("--connect 127.0.0.1 --encrypt", "--key-file"),
    ("--connect 127.0.0.1 --size 65MiB", "at most 64MiB"),
    ("--connect 127.0.0.1 --workers 2 --raw", "on one lcore"),
    ("-i --raw", "--raw is a comparison"),
    ("-i --size 1,2", "one size at a time"),
    *((f"--link ring --mode rpc {option}", option.split()[0]) for option in [
        "--bogus", "--send zero", "--size -1", "--size 1.5", "--size 2GiB", "--size 1XB",
        "--size KiB", "--size nan", "--size 1GiB --endpoints 3", "--window 0",
        "--window 4096 --endpoints 4096", "--endpoints 0", "--endpoints 1e9", "--loss 1",
        "--loss -0.1", "--loss nan", "--time 0", "--time inf", "--workers 0", "--workers 17",
        "--workers 2 --raw", "--workers 2 --loss 0", "--workers 3 --size 1GiB",
        "--bidir", "--rate fast", "--rate 0.5", "--rate 1Gbit --size 0", "--rate 10 --raw",
        "--burst 129", "--size-file /dev/null", "--size 2:1", "--json --csv", "--one-off",
    ]),
])
def test_bad_usage_is_one_line_that_names_the_cause(start, arguments, cause):
    status, output, complaints = finish(start(arguments))
    assert (status, output) == (2, "")
    assert cause in complaints
    assert complaints.count("\n") == 1


@pytest.mark.parametrize("link", ["ring", "memif"])
@pytest.mark.parametrize("eal, cause", [("--bogus", "EAL"), ("--lcores 0@{cpu}", "lcore")])
def test_unusable_eal_options_are_bad_usage(start, link, eal, cause):
    eal = eal.format(cpu=min(os.sched_getaffinity(0)))
    status, output, complaints = finish(start(f"{eal} -- --link {link} --mode rpc"))
    assert (status, output) == (2, "")
    assert cause in complaints.splitlines()[-1]


@pytest.mark.parametrize("option, beginning", [("--help", "Usage:"), ("--version", "weft-perf ")])
def test_help_and_version_go_to_standard_output(start, option, beginning):
    status, output, complaints = finish(start(option))
    assert (status, complaints) == (0, "")
    assert output.startswith(beginning)
